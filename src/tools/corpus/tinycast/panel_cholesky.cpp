// A left-looking Cholesky factorisation: each panel of K is filled only when it is needed, less
// W W', where W is the factor's earlier columns. It is then factorised and added into x.
//
// What follows depends on W only through W W', in the rows still to come. Those rows have the rank
// of K's off-diagonal block, which for smooth and periodic kernels is a few dozen. So now and then
// W is replaced by W Q, with Q an orthonormal basis of all but a negligible part of its row space.
// What that leaves out of W W' is positive semidefinite, and so cannot make a pivot fail. Where the
// rank is high nothing is left out, and this is the usual dense method.

#include "tools/corpus/tinycast/panel_cholesky.hpp"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/os/memory.hpp"
#include "base/os/workers.hpp"
#include "tools/corpus/tinycast/blas.hpp"

namespace shardwise::corpus {
namespace {

/// A squared singular value of W that may be dropped: a hundred-millionth of the jitter.
constexpr double negligible = 1e-14;
/// Narrow panels waste less while W is narrow, and wide ones multiply faster once it is wide.
constexpr int narrowest_panel = 16;
constexpr int widest_panel = 128;

class OwnedMatrix {
 public:
  OwnedMatrix(int rows, int columns)
      : values_(static_cast<std::size_t>(rows) * static_cast<std::size_t>(columns)),
        view_{values_.data(), rows, columns, rows} {}

  [[nodiscard]] Matrix view() const { return view_; }

 private:
  std::vector<double> values_;
  Matrix view_;
};

/// w's first columns = w basis, a few rows at a time so as to need no second copy.
void rotate(const Blas& blas, Matrix w, Matrix basis) {
  constexpr int rows_at_once = 256;
  const OwnedMatrix buffer(rows_at_once, basis.columns);
  for (int first = 0; first < w.rows; first += rows_at_once) {
    const Matrix rows = w.row_range(first, std::min(rows_at_once, w.rows - first));
    const Matrix product = buffer.view().row_range(0, rows.rows);
    blas.multiply(rows, basis, product);
    for (int j = 0; j < product.columns; ++j) {
      std::copy_n(product.column(j), product.rows, rows.column(j));
    }
  }
}

/// Packs w w' into w's first columns, and returns how many that takes.
int compress(const Blas& blas, Matrix w) {
  const OwnedMatrix gram(w.columns, w.columns);
  blas.gram(w, gram.view());
  std::vector<int> order;
  const int rank = blas.pivoted_cholesky(gram.view(), negligible, order);
  if (rank == 0) return 0;
  if (rank > w.columns - w.columns / 8) return w.columns;  // The rotation would not pay.

  const OwnedMatrix basis(w.columns, rank);
  for (int j = 0; j < rank; ++j) {
    for (int i = j; i < w.columns; ++i) {
      basis.view().column(j)[order[static_cast<std::size_t>(i)]] = gram.view().column(j)[i];
    }
  }
  blas.orthonormalise(basis.view());
  rotate(blas, w, basis.view());
  return rank;
}

/// Turns columns of K, from row and column `first` on, into those of the factor.
bool factorise_panel(const Blas& blas, const ColumnFiller& fill, int first, Matrix earlier,
                     Matrix panel) {
  const auto clear_above_diagonal = [&] {
    for (int j = 0; j < panel.columns; ++j) std::fill_n(panel.column(j), j, 0.0);
  };
  clear_above_diagonal();
  for (int j = 0; j < panel.columns; ++j) {
    fill(static_cast<std::size_t>(first) + static_cast<std::size_t>(j),
         {panel.column(j) + j, static_cast<std::size_t>(panel.rows - j)});
  }
  blas.subtract_product(earlier, earlier.row_range(0, panel.columns), panel);

  const Matrix top = panel.row_range(0, panel.columns);
  if (!blas.cholesky(top)) return false;
  clear_above_diagonal();
  blas.divide_by_transpose(panel.row_range(top.rows, panel.rows - top.rows), top);
  return true;
}

}  // namespace

bool panel_cholesky_times(const ColumnFiller& fill, std::span<const double> z, std::span<double> x,
                          Compression compression, const Task& task) {
  const int size = static_cast<int>(z.size());
  // Columns a power of two apart would compete for the same lines of the cache.
  const int stride = size + 8;
  // Room for the dense case. Only the columns that are used cost any memory.
  const std::uint64_t bytes = static_cast<std::uint64_t>(stride) * z.size() * sizeof(double);
  const Blas blas(bytes, task);
  const auto memory = os::allocate(bytes, "A row's covariance");
  const Matrix storage{reinterpret_cast<double*>(memory.get()), size, size, stride};

  std::ranges::fill(x, 0.0);
  int width = 0;
  int rank = 0;
  for (int done = 0; done < size;) {
    task.checkpoint();
    const Matrix rest = storage.row_range(done, size - done);
    // Halving w columns of m rows costs 2 m w^2 operations, and saves m^2 w / 2.
    if (compression == Compression::on && width >= 2 * rank + narrowest_panel &&
        rest.rows > 4 * width) {
      width = rank = compress(blas, rest.column_range(0, width));
    }
    const int wanted = std::clamp(width / 32 * 16, narrowest_panel, widest_panel);
    const Matrix panel = rest.column_range(width, std::min(wanted, rest.rows));
    if (!factorise_panel(blas, fill, done, rest.column_range(0, width), panel)) return false;
    blas.add_product(panel, z.data() + done, x.data() + done);
    width += panel.columns;
    done += panel.columns;
  }
  return true;
}

}  // namespace shardwise::corpus
