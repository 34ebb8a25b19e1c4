// The module itself, its errors, and how its calls release the GIL.

#include <exception>
#include <new>

#include "bindings.hpp"
#include "shardwise/error.hpp"
#include "shardwise/version.hpp"

namespace shardwise::python {
namespace {

const char* name_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid:
    case ErrorKind::damaged:
      return "invalid";
    case ErrorKind::not_found:
      return "not_found";
    case ErrorKind::exists:
      return "exists";
    case ErrorKind::io:
      return "io";
    case ErrorKind::out_of_memory:
      return "out_of_memory";
    case ErrorKind::backend_unavailable:
      return "backend_unavailable";
  }
  return "unknown";
}

void set_error(const char* kind, std::string_view message, std::string_view object = {},
               int error_number = 0) {
  const nb::object error =
      nb::module_::import_("shardwise._errors")
          .attr("from_native")(kind, to_bytes(message), to_bytes(object), error_number);
  PyErr_SetObject(error.type().ptr(), error.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const nb::python_error&) {
    throw;
  } catch (const Error& error) {
    set_error(name_of(error.kind()), error.what(), error.object(), error.error_number());
  } catch (const std::bad_alloc&) {
    set_error(name_of(ErrorKind::out_of_memory), "There is not enough memory.");
  } catch (const std::exception& error) {
    set_error("unknown", error.what());
  }
}

void take_gil(PyThreadState* thread) noexcept {
  taking_gil([thread] { PyEval_RestoreThread(thread); });
}

}  // namespace

void raise_as(const char* kind, std::string_view message) {
  set_error(kind, message);
  throw nb::python_error();
}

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

NB_MODULE(_native, module) {
  namespace python = shardwise::python;

  // Arrays that a daemon thread still holds at exit are no leak of ours.
  nanobind::set_leak_warnings(false);

  const auto version = shardwise::version();
  module.attr("version") = nanobind::str(version.data(), version.size());
  nanobind::register_exception_translator(python::translate);
  python::bind_array(module);
  python::bind_batches(module);
  python::bind_compare(module);
  python::bind_corpus(module);
  python::bind_device(module);
  python::bind_dlpack(module);
  python::bind_foreign(module);
  python::bind_sets(module);
  python::bind_verbs(module);
  python::bind_writer(module);
}
