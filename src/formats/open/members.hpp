#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "array/set_remarks.hpp"
#include "formats/file_formats.hpp"
#include "formats/open/opener.hpp"

namespace shardwise {

/// The arrays of a set, while they are gathered.
class Members {
 public:
  explicit Members(Opener& opener) : opener_(opener) {}

  [[nodiscard]] Opener& opener() const { return opener_; }
  [[nodiscard]] std::size_t size() const { return names_.size(); }

  void add(const std::string& name, Array array);
  /// It is opened when it is wanted.
  void add(const std::string& name, std::shared_ptr<const Archive> file, std::size_t index);
  /// Adds every array of a file, as "NAME:KEY". An empty name or key takes the colon with it.
  void add_file(const std::string& name, const std::shared_ptr<const Archive>& file);
  /// Adds the arrays of `files`, each joined across all of them. False, and nothing is added,
  /// unless the files have the same keys and like rows. Only then is `parts` called.
  bool add_joined(const std::string& name, const std::vector<std::shared_ptr<const Archive>>& files,
                  const std::function<std::vector<Part>()>& parts);
  /// The member at `position` is what the current folder is as one array.
  void mark_as_folder(std::size_t position);

  /// Gathers a folder. Its members' names begin with `prefix`.
  void add_folder(const Inventory& inventory, const std::string& prefix = {});
  /// Runs `visit` on each subfolder, with its name. An error in one is an objection.
  void for_each_subfolder(const Inventory& inventory,
                          const std::function<void(const Inventory&, const std::string&)>& visit);
  /// Those of the folder's `others` that hold arrays and are not `taken`. The rest are left out.
  std::vector<std::pair<std::string, const FileFormat*>> recognise_others(
      const Inventory& inventory, std::span<const std::string_view> taken);

  void leave_out(std::string name, std::string reason);
  /// Leaves out something that holds arrays, so the set cannot be compared as a whole.
  void object(std::string name, const Error& why);
  /// Runs `work`, and objects to `name` if that throws.
  void unless_refused(const std::string& name, const std::function<void()>& work);

  /// `as_one` opens the source as one array, if it is a folder that might be one.
  ArraySet finish(const std::string& label, const std::function<Array()>& as_one = {}) &&;

 private:
  Opener& opener_;
  std::string prefix_;
  /// The folders that are being gathered, outermost first.
  std::vector<const Inventory*> ancestors_;
  std::vector<std::string> names_;
  std::vector<std::function<Array(const Task&)>> arrays_;
  std::optional<std::size_t> main_;
  SetRemarks remarks_;
};

}  // namespace shardwise
