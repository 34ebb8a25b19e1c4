#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>

#include "array/stored.hpp"
#include "shardwise/error.hpp"

// Whatever the input is, a parser gives a value or an `Error`. Any other exception, a sanitizer's
// report, a large allocation, a hang or a false `require` is a finding.

namespace shardwise::fuzz {

/// Each fuzzer defines it.
void check(std::string_view input);

void require(bool holds, std::source_location where = std::source_location::current());

/// It says something, and holds nothing that would steer a terminal.
void check_message(std::string_view message);

/// What `parse` returns, or nothing if it refuses its input.
template <class Parse>
auto unless_refused(const Parse& parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const Error& error) {
    check_message(error.what());
    return std::nullopt;
  }
}

inline constexpr std::string_view input_name = "input";

/// The input must outlive it.
std::shared_ptr<const Source> source_of(std::string_view input);

/// The elements, which must be the same whether they are read at once or in two parts. Nothing if
/// they are many.
std::optional<std::string> read_elements(const Stored& stored);

}  // namespace shardwise::fuzz
