#pragma once

#include <cstddef>
#include <cstring>
#include <limits>
#include <type_traits>

namespace shardwise::simd {

template <class T>
T load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
void store(T value, std::byte* to) {
  if constexpr (std::is_same_v<T, long double> && std::numeric_limits<T>::digits == 64) {
    // The x87 format fills ten bytes. The rest would otherwise be whatever was on the stack.
    constexpr std::size_t used = 10;
    std::memcpy(to, &value, used);
    std::memset(to + used, 0, sizeof(T) - used);
  } else {
    std::memcpy(to, &value, sizeof(T));
  }
}

}  // namespace shardwise::simd
