#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "array/set_remarks.hpp"
#include "formats/file_formats.hpp"
#include "formats/open/opener.hpp"

namespace shardwise {

/// The format of a file that holds arrays, or null. A file that is named as text is not opened.
const FileFormat* format_at(const Place& place, const std::string& path);
bool is_named_as_text(std::string_view name);

/// The arrays of a set, while they are gathered.
class Members {
 public:
  /// If only one name is `wanted`, the subfolders that cannot hold it are not searched.
  explicit Members(Opener& opener, std::optional<std::string> wanted = {})
      : opener_(opener), wanted_(std::move(wanted)) {}

  [[nodiscard]] Opener& opener() const { return opener_; }
  [[nodiscard]] std::size_t size() const { return names_.size(); }

  void add(const std::string& name, Array array);
  /// It is opened when it is wanted, and then cast as the options say.
  void add(const std::string& name, std::function<Array()> open);
  void add(const std::string& name, std::shared_ptr<const Archive> file, std::size_t index);
  /// Adds every array of a file, as "NAME:KEY". An empty name or key takes the colon with it.
  void add_file(const std::string& name, const std::shared_ptr<const Archive>& file);
  /// Takes what a file holds besides its arrays, under the same names.
  void add_remarks(const std::string& name, const Archive& file);
  /// Adds the arrays of `files`, each joined across all of them. False, and nothing is added,
  /// unless the files have the same keys and like rows. Only then is `parts` called.
  bool add_joined(const std::string& name, const std::vector<std::shared_ptr<const Archive>>& files,
                  const std::function<std::vector<Part>()>& parts);
  /// The member at `position` is what the current folder is as one array.
  void mark_as_folder(std::size_t position);

  /// Notes the files beside a model's weights, if the model is the whole set.
  void add_companions(const std::function<std::vector<std::string>()>& find);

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
  void object(std::string name, const Error& why, bool is_beside_model = false);
  /// These two take the name that the thing would have in the current folder's set.
  void leave_out_value(const std::string& name, std::string reason);
  void object_to_value(const std::string& name, const Error& why);
  /// Runs `work`, and objects to `name` if that throws.
  void unless_refused(const std::string& name, const std::function<void()>& work);

  /// The member of that name, or the only one. The error says why there is none.
  [[nodiscard]] Array find(const std::string& label, const std::optional<std::string>& name) const;
  /// `as_one` opens the source as one array, if it is a folder that might be one.
  ArraySet finish(const std::string& label, const std::function<Array()>& as_one = {}) &&;

 private:
  /// An array of a file, or else whatever `make` gives.
  struct Member {
    std::shared_ptr<const Archive> file{};
    std::size_t index = 0;
    std::function<Array(const OpenOptions&)> make{};

    [[nodiscard]] Array open(const OpenOptions& options, const Task& task) const;
  };

  Opener& opener_;
  std::optional<std::string> wanted_;
  /// What the paths of the outermost folder begin with, as they are shown.
  std::string root_;
  std::string prefix_;
  /// The folders that are being gathered, outermost first.
  std::vector<const Inventory*> ancestors_;
  std::vector<std::string> names_;
  std::vector<Member> arrays_;
  std::optional<std::size_t> main_;
  SetRemarks remarks_;
  std::unordered_set<std::string> metadata_keys_;
};

}  // namespace shardwise
