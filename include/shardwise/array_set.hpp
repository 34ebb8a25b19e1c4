#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "shardwise/array.hpp"
#include "shardwise/open.hpp"

namespace shardwise {

struct SetRemarks;
class Task;

/// Arrays with names, each opened when it is wanted; or one array with none.
class ArraySet {
 public:
  ArraySet(const Array& array);  // NOLINT(google-explicit-constructor): an array is a set of one
  /// `label` names the array in reports.
  ArraySet(const Array& array, std::string label);
  /// A repeated name is an error.
  ArraySet(std::vector<std::pair<std::string, Array>> arrays, std::string label);
  /// `open` takes a position in `names`, and may be called from several threads at once.
  ArraySet(std::vector<std::string> names, std::function<Array(std::size_t, const Task&)> open,
           std::string label);

  [[nodiscard]] const std::string& label() const noexcept { return label_; }
  /// False for one array with no name, which `names` calls "array".
  [[nodiscard]] bool is_named() const noexcept { return is_named_; }
  [[nodiscard]] const std::vector<std::string>& names() const noexcept { return names_; }
  [[nodiscard]] Array at(std::size_t position) const;
  /// Opens them all, in parallel. Throws if the source holds array data that could not be read,
  /// unless a `Selection` has left that out.
  [[nodiscard]] std::vector<Array> arrays(const Execution& execution = {}) const;
  /// What the source holds besides these arrays.
  [[nodiscard]] const std::vector<LeftOut>& left_out() const noexcept;

  // For the library's own use.
  [[nodiscard]] Array at(std::size_t position, const Task& task) const;
  [[nodiscard]] const SetRemarks& remarks() const noexcept;
  /// Throws as `arrays` does.
  void require_complete() const;
  [[nodiscard]] ArraySet with_remarks(SetRemarks remarks) &&;

 private:
  std::vector<std::string> names_;
  std::function<Array(std::size_t, const Task&)> open_;
  std::string label_;
  bool is_named_ = true;
  std::shared_ptr<const SetRemarks> remarks_;
};

/// All the arrays of an .npz file, a safetensors file, a model's folder or index, a glob of
/// archives, or a tree of folders. A source that holds only one is that array, as `open` gives it.
/// Here `stored_as` names the type of the arrays that were saved as void, and leaves the others
/// alone.
ArraySet open_set(const std::string& source, const OpenOptions& options = {});

/// Which arrays of a set are wanted, and in what form. Renaming comes first, and all else goes by
/// the new names. A pattern is a name or a shell pattern. One that matches nothing is an error,
/// except in `ignore`.
struct Selection {
  /// Empty for all.
  std::vector<std::string> only{};
  std::vector<std::string> ignore{};
  /// Applied in order. Each match of the regular expression (ECMAScript) is replaced by the text,
  /// in which \1 is the first group.
  std::vector<std::pair<std::string, std::string>> rename{};
  /// The last two axes of these arrays are swapped, if they have two.
  std::vector<std::string> transpose{};
  /// The last pattern that matches gives an array's type, or leaves it as it is. Only floats of 16
  /// bits or more are cast, since narrower ones mean nothing without their scales.
  std::vector<std::pair<std::string, std::optional<DType>>> dtype{};
  bool allow_overflow = false;
};

/// Nothing is read. What it drops is added to `left_out`.
ArraySet select(const ArraySet& set, const Selection& selection);

}  // namespace shardwise
