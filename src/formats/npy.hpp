#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "array/stored.hpp"

namespace shardwise {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

Layout read_npy_header(const Source& source);
/// Where the array ends, which may be past the end of the source.
std::uint64_t end_of_payload(const Source& source, const Layout& layout);
bool has_npy_at(const Source& source, std::uint64_t offset);

/// The header is padded to the smallest size that is `remainder` modulo `modulus`, and at least
/// `modulus`. NumPy's own is {64, 0}.
struct HeaderPadding {
  std::uint64_t modulus = 64;
  std::uint64_t remainder = 0;
};

std::string make_npy_header(const ArraySpec& spec, HeaderPadding padding = {});

}  // namespace shardwise
