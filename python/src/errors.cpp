#include <exception>
#include <new>

#include "bindings.hpp"
#include "shardwise/error.hpp"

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

void set_error(const char* kind, const char* message, std::string_view object = {},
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

}  // namespace

void translate_errors() { nb::register_exception_translator(translate); }

}  // namespace shardwise::python
