#include "tools/corpus/tinycast/blas.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>

#include "base/os/fork_safe_mutex.hpp"
#include "base/os/library.hpp"
#include "base/os/resources.hpp"
#include "base/os/workers.hpp"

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

}  // namespace shardwise::corpus
