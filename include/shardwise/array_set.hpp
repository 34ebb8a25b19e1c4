#pragma once

#include <cstddef>
#include <functional>
#include <memory>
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
  /// What the source holds besides these arrays.
  [[nodiscard]] const std::vector<LeftOut>& left_out() const noexcept;

  // For the library's own use.
  [[nodiscard]] Array at(std::size_t position, const Task& task) const;
  [[nodiscard]] const SetRemarks& remarks() const noexcept;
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

}  // namespace shardwise
