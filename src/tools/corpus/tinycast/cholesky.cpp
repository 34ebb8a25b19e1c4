#include "tools/corpus/tinycast/cholesky.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/os/fork_safe_mutex.hpp"
#include "base/os/library.hpp"
#include "base/os/memory.hpp"
#include "base/os/resources.hpp"
#include "base/os/workers.hpp"
#include "simd/schur.hpp"

namespace shardwise::corpus {
namespace {

// The constants of CBLAS.
constexpr int by_columns = 102;
constexpr int as_is = 111;
constexpr int transposed = 112;
constexpr int lower_half = 122;
constexpr int general_diagonal = 131;
constexpr int on_the_right = 142;

/// OpenBLAS has a fixed table of buffers, which a usual build sizes for this many callers.
constexpr std::uint64_t most_callers = 64;

/// Guarded by `fork_safe_mutex<Turns>`.
struct Turns {
  std::uint64_t taken = 0;
  int threads_to_restore = 0;  ///< Zero unless the setting is ours at present.
} turns;

/// Held for reading during each call, and for writing across a fork, so that a child never inherits
/// one of OpenBLAS's own locks from a thread that is gone.
pthread_rwlock_t calls = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

void start_afresh_in_child() {
  calls = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  turns.taken = 0;
}

template <class... Parameters, class... Arguments>
void call(void (*function)(Parameters...), Arguments... arguments) {
  ::pthread_rwlock_rdlock(&calls);
  function(arguments...);
  ::pthread_rwlock_unlock(&calls);
}

// A left-looking Cholesky factorisation: each panel of K is filled only when it is needed, less
// W W', where W is the factor's earlier columns. It is then factorised and added into x.
//
// What follows depends on W only through W W', in the rows still to come. Those rows have the rank
// of K's off-diagonal block, which for smooth and periodic kernels is a few dozen. So now and then
// W is replaced by W Q, with Q an orthonormal basis of all but a negligible part of its row space.
// What that leaves out of W W' is positive semidefinite, and so cannot make a pivot fail. Where the
// rank is high nothing is left out, and this is the usual dense method.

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

struct Blas::Functions {
  using In = const double*;
  using Out = double*;

  void (*dgemm)(int, int, int, int, int, int, double, In, int, In, int, double, Out, int) = nullptr;
  void (*dsyrk)(int, int, int, int, int, double, In, int, double, Out, int) = nullptr;
  void (*dgemv)(int, int, int, int, double, In, int, In, int, double, Out, int) = nullptr;
  void (*dtrsm)(int, int, int, int, int, int, int, double, In, int, Out, int) = nullptr;
  // Fortran takes everything by address, and the length of a string last.
  void (*dpotrf)(const char*, int*, Out, int*, int*, std::size_t) = nullptr;
  void (*dpstrf)(const char*, int*, Out, int*, int*, int*, In, Out, int*, std::size_t) = nullptr;
  void (*dgeqrf)(int*, int*, Out, int*, Out, Out, int*, int*) = nullptr;
  void (*dorgqr)(int*, int*, int*, Out, int*, In, Out, int*, int*) = nullptr;
  int (*get_parallel)() = nullptr;
  int (*get_threads)() = nullptr;
  void (*set_threads)(int) = nullptr;

  std::uint64_t memory_budget = os::memory_room().bytes / 2;

  Functions() {
    const os::Library library("libopenblas.so.0",
                              "The tinycast recipe needs OpenBLAS. On Debian or Ubuntu, install "
                              "libopenblas0-pthread; with conda, libopenblas.");
    library.bind(dgemm, "cblas_dgemm");
    library.bind(dsyrk, "cblas_dsyrk");
    library.bind(dgemv, "cblas_dgemv");
    library.bind(dtrsm, "cblas_dtrsm");
    library.bind(dpotrf, "dpotrf_");
    library.bind(dpstrf, "dpstrf_");
    library.bind(dgeqrf, "dgeqrf_");
    library.bind(dorgqr, "dorgqr_");
    library.bind(get_parallel, "openblas_get_parallel");
    library.bind(get_threads, "openblas_get_num_threads");
    library.bind(set_threads, "openblas_set_num_threads");
    ::pthread_atfork([] { ::pthread_rwlock_wrlock(&calls); },
                     [] { ::pthread_rwlock_unlock(&calls); }, start_afresh_in_child);
  }

  static const Functions& get() {
    static const Functions functions;
    return functions;
  }

  [[nodiscard]] bool try_to_take_turn(std::uint64_t workspace_bytes) const {
    // The serial build gives wrong products when two threads call it at once.
    const std::uint64_t most = std::clamp<std::uint64_t>(memory_budget / workspace_bytes, 1,
                                                         get_parallel() == 0 ? 1 : most_callers);
    const std::lock_guard lock(os::fork_safe_mutex<Turns>());
    if (turns.taken >= most) return false;
    ++turns.taken;
    if (turns.threads_to_restore == 0) turns.threads_to_restore = get_threads();
    set_threads(1);  // Each time, since in the OpenMP build it holds for the calling thread alone.
    return true;
  }
};

Blas::Blas(std::uint64_t workspace_bytes, const Task& task) : functions_(Functions::get()) {
  // Polling, unlike a condition variable, survives a fork and notices cancellation.
  while (!functions_.try_to_take_turn(workspace_bytes)) {
    task.checkpoint();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

Blas::~Blas() {
  const std::lock_guard lock(os::fork_safe_mutex<Turns>());
  if (turns.taken > 0) --turns.taken;  // It is zero if this very thread forked during its turn.
  if (turns.taken == 0 && turns.threads_to_restore != 0) {
    functions_.set_threads(turns.threads_to_restore);
    turns.threads_to_restore = 0;
  }
}

void Blas::multiply(Matrix a, Matrix b, Matrix out) const {
  call(functions_.dgemm, by_columns, as_is, as_is, out.rows, out.columns, a.columns, 1.0, a.data,
       a.stride, b.data, b.stride, 0.0, out.data, out.stride);
}

void Blas::subtract_product(Matrix a, Matrix b, Matrix out) const {
  call(functions_.dgemm, by_columns, as_is, transposed, out.rows, out.columns, a.columns, -1.0,
       a.data, a.stride, b.data, b.stride, 1.0, out.data, out.stride);
}

void Blas::gram(Matrix a, Matrix out) const {
  call(functions_.dsyrk, by_columns, lower_half, transposed, a.columns, a.rows, 1.0, a.data,
       a.stride, 0.0, out.data, out.stride);
}

void Blas::add_product(Matrix a, const double* x, double* out) const {
  call(functions_.dgemv, by_columns, as_is, a.rows, a.columns, 1.0, a.data, a.stride, x, 1, 1.0,
       out, 1);
}

void Blas::divide_by_transpose(Matrix a, Matrix lower) const {
  call(functions_.dtrsm, by_columns, on_the_right, lower_half, transposed, general_diagonal, a.rows,
       a.columns, 1.0, lower.data, lower.stride, a.data, a.stride);
}

bool Blas::cholesky(Matrix a) const {
  int status = 0;
  call(functions_.dpotrf, "L", &a.rows, a.data, &a.stride, &status, std::size_t{1});
  return status == 0;
}

int Blas::pivoted_cholesky(Matrix a, double tolerance, std::vector<int>& order) const {
  order.resize(static_cast<std::size_t>(a.rows));
  std::vector<double> work(2 * order.size());
  int rank = 0;
  int is_deficient = 0;
  call(functions_.dpstrf, "L", &a.rows, a.data, &a.stride, order.data(), &rank, &tolerance,
       work.data(), &is_deficient, std::size_t{1});
  for (int& row : order) --row;
  return rank;
}

void Blas::orthonormalise(Matrix a) const {
  constexpr int block = 32;
  int work_size = block * std::max(a.columns, 1);
  std::vector<double> work(static_cast<std::size_t>(work_size));
  std::vector<double> reflectors(static_cast<std::size_t>(a.columns));
  int status = 0;  // These two report only bad arguments.
  call(functions_.dgeqrf, &a.rows, &a.columns, a.data, &a.stride, reflectors.data(), work.data(),
       &work_size, &status);
  call(functions_.dorgqr, &a.rows, &a.columns, &a.columns, a.data, &a.stride, reflectors.data(),
       work.data(), &work_size, &status);
}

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

bool is_ill_conditioned(std::span<const Term> terms) {
  double largest = 0;  // It is at t = t' = 1.
  for (const Term& term : terms) largest += term.at(0);
  return largest > 5000;
}

Covariance::Covariance(std::span<const Term> terms, std::size_t length, double jitter)
    : lags_(terms.size(), std::vector<double>(length)),
      times_(length, 1.0),
      jitter_(jitter),
      is_ill_conditioned_(is_ill_conditioned(terms)) {
  for (std::size_t m = 0; m < terms.size(); ++m) {
    for (std::size_t lag = 0; lag < length; ++lag) lags_[m][lag] = terms[m].at(lag);
  }
  const double step = 1 / static_cast<double>(length - 1);
  for (std::size_t i = 0; i + 1 < length; ++i) times_[i] = static_cast<double>(i) * step;
}

void Covariance::fill_column(std::size_t column, std::span<double> out) const {
  const std::span<const double> times = std::span(times_).subspan(column);
  const double time = times[0];
  // Horner's rule in t t'.
  const double* higher = lags_.back().data();
  if (lags_.size() == 1) std::copy_n(higher, out.size(), out.data());
  for (std::size_t m = lags_.size() - 1; m-- > 0; higher = out.data()) {
    const double* lags = lags_[m].data();
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = higher[i] * (time * times[i]) + lags[i];
  }
  out[0] += jitter_;
}

bool Covariance::cholesky_times(std::span<const double> z, std::span<double> x,
                                const Task& task) const {
  if (lags_.size() == 1) {
    std::vector<double> column(z.size());
    fill_column(0, column);
    if (simd::toeplitz_cholesky_times(column, z, x)) return true;
  }
  const ColumnFiller fill = [this](std::size_t column, std::span<double> out) {
    fill_column(column, out);
  };
  return (!is_ill_conditioned_ && panel_cholesky_times(fill, z, x, Compression::on, task)) ||
         panel_cholesky_times(fill, z, x, Compression::off, task);
}

}  // namespace shardwise::corpus
