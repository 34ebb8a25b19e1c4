#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "shardwise/shardwise.hpp"
#include "verbs/export_npy.hpp"

namespace shardwise::test {

class TemporaryFolder {
 public:
  TemporaryFolder() = default;
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return os::join(path_, name); }

 private:
  std::string path_ = os::make_unique_folder(testing::TempDir() + "shardwise-test-");
};

/// Everything in a folder, hidden or not, sorted.
inline std::vector<std::string> entries_of(const std::string& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

/// int32 values `first`, `first + 1`, ... in C order.
inline Array counting(Shape shape, std::int32_t first = 0) {
  ArraySpec spec{Scalar::int32, std::move(shape)};
  const auto values = std::make_shared<std::vector<std::int32_t>>(spec.elements());
  std::iota(values->begin(), values->end(), first);
  return view(values->data(), std::move(spec), values);
}

template <class T = std::int32_t>
std::vector<T> values_of(const Array& array, unsigned threads = 0) {
  std::vector<T> values(array.spec().bytes() / sizeof(T));
  load_into(array, std::as_writable_bytes(std::span(values)), {threads});
  return values;
}

inline void write_npy(const Array& array, const std::string& path) {
  os::PendingFile file(path);
  export_npy(array, file, {1});
}

/// Matches a function that throws an `Error` whose message has `text` in it.
inline auto fails_with(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

}  // namespace shardwise::test
