#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardwise/open.hpp"
#include "shardwise/views.hpp"

namespace shardwise {

/// An array together with the arguments that opened it, so that it can be opened again by a build
/// that cannot read this one's packing.
class OpenedArray {
 public:
  OpenedArray(std::vector<std::string> sources, const OpenOptions& options);
  /// An array that no source names, such as a recipe's rows. `unpack` must be given it again.
  explicit OpenedArray(const Array& base) : base_(base), array_(base) {}

  [[nodiscard]] const Array& array() const { return array_; }
  [[nodiscard]] const std::vector<std::string>& sources() const { return sources_; }

  /// Whether it is the base that it was made from, with no option applied.
  [[nodiscard]] bool is_its_base() const { return base_ && &base_->impl() == &array_.impl(); }

  /// Cast to `options.dtype` if there is one. `verify = false` drops its checks, and
  /// `allow_overflow` with no `dtype` applies to the casts that it has. Nothing is opened again.
  [[nodiscard]] OpenedArray with(const OpenOptions& options) const;

  /// For any process that runs this release or a later one.
  [[nodiscard]] std::string pack() const;
  /// The build that packed it touches no file, and its reads check that the files are the same.
  /// Another build opens the sources again.
  static OpenedArray unpack(std::string_view message, const std::optional<Array>& base,
                            const Execution& execution);
  /// Throws unless it still has the type and shape that it had when it was first opened.
  void require_spec(const ArraySpec& first) const;

 private:
  OpenedArray() = default;
  void reopen(const Execution& execution);

  std::vector<std::string> sources_;
  OpenOptions options_;
  std::optional<Array> base_;
  std::vector<std::pair<DType, Overflow>> casts_;
  Array array_{nullptr};
};

/// For a caller that has its own way to open the array again, in another build.
std::string pack_for_this_build(const Array& array);
std::optional<Array> unpack_if_this_build(std::string_view message);

}  // namespace shardwise
