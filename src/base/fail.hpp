#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "shardwise/error.hpp"

namespace shardwise {

/// Throws about an argument, or about input whose file the caller will name (see `within`).
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(ErrorKind::invalid, fmt::format(message, std::forward<Args>(args)...));
}

/// Throws a message that begins with `object`, as the subject of `predicate`.
template <class... Args>
[[noreturn]] void fail_on(ErrorKind kind, std::string_view object,
                          fmt::format_string<Args...> predicate, Args&&... args) {
  throw Error(kind,
              fmt::format("{} {}", object, fmt::format(predicate, std::forward<Args>(args)...)),
              std::string(object));
}

template <class... Args>
[[noreturn]] void fail_on(std::string_view object, fmt::format_string<Args...> predicate,
                          Args&&... args) {
  fail_on(ErrorKind::invalid, object, predicate, std::forward<Args>(args)...);
}

/// Runs a parser that knows nothing of files. Its complaints become "OBJECT PREDICATE: complaint".
template <class Parse>
auto within(std::string_view object, std::string_view predicate, const Parse& parse) {
  try {
    return parse();
  } catch (const Error& error) {
    if (!error.object().empty()) throw;
    fail_on(error.kind(), object, "{}: {}", predicate, error.what());
  }
}

}  // namespace shardwise
