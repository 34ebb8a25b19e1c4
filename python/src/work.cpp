#include "work.hpp"

#include <unistd.h>

#include <exception>

namespace shardwise::python {
namespace {

// Before Python 3.14, a daemon thread that asks for the GIL while the interpreter shuts down is
// ended with pthread_exit. Unwinding through a noexcept frame would abort the process, so the
// thread is parked instead, as later versions do themselves.
void take_gil(PyThreadState* thread) noexcept {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    while (true) pause();
  }
}

}  // namespace

Work::Work(unsigned threads, bool progress, const std::optional<LoadSettings>& settings) {
  if (progress) bar_.emplace();
  execution_.threads = threads;
  execution_.settings = settings.value_or(LoadSettings());
  execution_.on_progress = [this](const Progress& now) {
    run_signal_handlers();
    if (bar_) (*bar_)(now);
  };
  thread_ = PyEval_SaveThread();
}

Work::~Work() {
  bar_.reset();
  take_gil(thread_);
}

void Work::run_signal_handlers() {
  take_gil(thread_);
  std::exception_ptr raised;
  if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(nanobind::python_error());
  thread_ = PyEval_SaveThread();
  if (raised) std::rethrow_exception(raised);
}

}  // namespace shardwise::python
