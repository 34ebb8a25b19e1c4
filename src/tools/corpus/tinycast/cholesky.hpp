#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/task.hpp"
#include "tools/corpus/synth/gp.hpp"

namespace shardwise::corpus {

/// A view of doubles, stored by columns.
struct Matrix {
  double* data = nullptr;
  int rows = 0;
  int columns = 0;
  int stride = 0;

  [[nodiscard]] double* column(int index) const { return data + std::ptrdiff_t{index} * stride; }
  [[nodiscard]] Matrix row_range(int first, int count) const {
    return {data + first, count, columns, stride};
  }
  [[nodiscard]] Matrix column_range(int first, int count) const {
    return {column(first), rows, count, stride};
  }
};

/// One thread's turn at OpenBLAS, which is opened on first use. While any turn lasts, OpenBLAS runs
/// on its callers' threads alone. Its own setting is restored afterwards, since NumPy may share it.
class Blas {
 public:
  /// Waits while so many others have a turn that `workspace_bytes` each would strain the memory.
  explicit Blas(std::uint64_t workspace_bytes, const Task& task = {});
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  ~Blas();

  /// out = a b
  void multiply(Matrix a, Matrix b, Matrix out) const;
  /// out -= a b'
  void subtract_product(Matrix a, Matrix b, Matrix out) const;
  /// The lower triangle of out = a' a
  void gram(Matrix a, Matrix out) const;
  /// out += a x
  void add_product(Matrix a, const double* x, double* out) const;
  /// a = a inverse(lower')
  void divide_by_transpose(Matrix a, Matrix lower) const;

  /// Overwrites the lower triangle with its factor. False if `a` is not positive definite.
  [[nodiscard]] bool cholesky(Matrix a) const;
  /// The same with the largest pivot first, until none exceeds `tolerance`. Returns the number of
  /// finished columns. Row i of the factor belongs to row `order[i]` of `a`.
  int pivoted_cholesky(Matrix a, double tolerance, std::vector<int>& order) const;
  /// Overwrites independent columns with an orthonormal basis of their span.
  void orthonormalise(Matrix a) const;

 private:
  struct Functions;
  const Functions& functions_;
};

/// Fills `out` with a column of a symmetric matrix, from the diagonal down.
using ColumnFiller = std::function<void(std::size_t column, std::span<double> out)>;

enum class Compression : bool { off, on };

/// x = chol(K) z, with the lower factor. False, with `x` unspecified, if K is not positive definite
/// to working precision. Compression is much faster where K's off-diagonal blocks have low rank,
/// and rounds a little more. It is for a K with no eigenvalue far below 1e-6.
[[nodiscard]] bool panel_cholesky_times(const ColumnFiller& fill, std::span<const double> z,
                                        std::span<double> x, Compression compression,
                                        const Task& task = {});

/// Whether the K of these terms has an entry so large that the jitter nears its rounding errors.
bool is_ill_conditioned(std::span<const Term> terms);

/// K = sum over m of (t t')^m S_m(|t - t'|), plus the jitter on its diagonal. It is never stored.
class Covariance {
 public:
  Covariance(std::span<const Term> terms, std::size_t length, double jitter);

  /// x = chol(K) z, by the fastest method that succeeds. False if none does. The "default" recipe
  /// draws its terms apart; here z is given, so the whole of K must be factorised.
  [[nodiscard]] bool cholesky_times(std::span<const double> z, std::span<double> x,
                                    const Task& task = {}) const;

  /// From the diagonal down.
  void fill_column(std::size_t column, std::span<double> out) const;

 private:
  std::vector<std::vector<double>> lags_;  ///< S_m, by m.
  std::vector<double> times_;
  double jitter_;
  bool is_ill_conditioned_;
};

}  // namespace shardwise::corpus
