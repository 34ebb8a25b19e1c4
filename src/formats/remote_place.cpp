#include "formats/place.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/manifest.hpp"
#include "formats/model_index.hpp"
#include "formats/shard_names.hpp"
#include "formats/torch/checkpoint.hpp"
#include "storage/remote/address.hpp"
#include "storage/remote/store.hpp"

namespace shardwise {
namespace {

using os::FileType;

/// A folder that was uploaded with this file in it was half rewritten at the time.
constexpr std::string_view commit_record = ".shardwise-commit";

/// In a bucket, one name may be both.
struct Listing {
  std::set<std::string, std::less<>> files;
  std::set<std::string, std::less<>> folders;
};

std::string without_last_slashes(std::string_view address) {
  const std::size_t begin = remote::path_in_address(address).begin;
  while (address.size() > begin && address.ends_with('/')) address.remove_suffix(1);
  return std::string(address);
}

bool is_named_as_file(std::string_view path) {
  return format_by_name(path) != nullptr || has_extension(path, ".json") ||
         has_extension(path, ".bin");
}

/// The one name that a part of a glob matches, unless it has a wildcard.
std::optional<std::string> literal_name(std::string_view pattern) {
  std::string name;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '*' || pattern[i] == '?' || pattern[i] == '[') return std::nullopt;
    if (pattern[i] == '\\' && i + 1 < pattern.size()) ++i;
    name += pattern[i];
  }
  return name;
}

/// Answers by address. Nobody waits for a lock while another thread waits for a server.
template <class Answer>
class Memo {
 public:
  [[nodiscard]] const Answer* find(const std::string& address) const {
    const std::lock_guard lock(mutex_);
    const auto found = answers_.find(address);
    return found == answers_.end() ? nullptr : &found->second;
  }

  template <class Ask>
  [[nodiscard]] const Answer& get(const std::string& address, const Ask& ask) const {
    if (const Answer* known = find(address)) return *known;
    Answer answer = ask(address);
    const std::lock_guard lock(mutex_);
    return answers_.emplace(address, std::move(answer)).first->second;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::string, Answer> answers_;
};

class RemotePlace final : public Place {
 public:
  explicit RemotePlace(const Task& task) : task_(task) {}

  [[nodiscard]] bool is_remote() const override { return true; }
  [[nodiscard]] bool can_list(const std::string& folder) const override {
    return remote::can_list(folder);
  }

  [[nodiscard]] std::optional<FileType> type_of(const std::string& path) const override {
    if (!can_list(path)) {
      // What is signed is a file.
      const bool looks_like_file =
          remote::path_in_address(path).end < path.size() || is_named_as_file(path);
      return looks_like_file ? FileType::regular : FileType::folder;
    }
    if (const Listing* above = listings_.find(os::parent(path))) return type_in(*above, path);
    if (is_named_as_file(path)) return FileType::regular;
    if (has_entries(path)) return FileType::folder;
    return is_file(path) ? std::optional(FileType::regular) : std::nullopt;
  }

  [[nodiscard]] bool exists(const std::string& path) const override {
    if (const Listing* above = listings_.find(os::parent(path)))
      return type_in(*above, path).has_value();
    return is_file(path) || (can_list(path) && !is_named_as_file(path) && has_entries(path));
  }

  [[nodiscard]] std::string beside(const std::string& path, std::string_view name) const override {
    if (can_list(path)) return os::join(os::parent(path), name);
    // A token for a whole container is in the query, and the neighbour needs it too.
    const std::size_t end = remote::path_in_address(path).end;
    return os::join(os::parent(path.substr(0, end)), remote::percent_encode(name, "/")) +
           path.substr(end);
  }

  [[nodiscard]] std::vector<std::string> glob(const std::string& pattern) const override {
    const std::size_t begin = remote::path_in_address(pattern).begin;
    if (!can_list(pattern))
      fail_for_no_listing(pattern, os::parent(pattern.substr(0, pattern.find('*', begin) + 1)),
                          "is a glob");
    const auto root = literal_name(std::string_view(pattern).substr(0, begin));
    if (!root) fail_on(shown(pattern), "has a wildcard in the name of its bucket or repository.");
    auto parts = split(std::string_view(pattern).substr(begin), '/');
    std::erase(parts, "");

    std::vector<std::string> paths{*root};
    for (const std::string_view& part : parts) {
      const bool is_last = &part == &parts.back();
      const auto name = literal_name(part);
      if (name && !is_last) {
        for (std::string& path : paths) path = os::join(path, *name);
      } else {
        paths = matches_in(paths, std::string(part), is_last && !pattern.ends_with('/'));
      }
    }
    if (pattern.ends_with('/')) {
      for (std::string& path : paths) path += '/';
    }
    return paths;
  }

  [[nodiscard]] std::unique_ptr<const Folder> folder(const std::string& path,
                                                     std::string_view key) const override;

  [[nodiscard]] OpenedFile open(const std::string& path) const override {
    return open_within(task_, path);
  }

  [[nodiscard]] OpenedFile open_within(const Task& task, const std::string& path) const override {
    const auto& file = try_open(path, task);
    if (!file) fail_on(ErrorKind::not_found, shown(path), "does not exist.");
    return {std::make_shared<ReadsOfTask>(file, task), file};
  }

  [[nodiscard]] const std::shared_ptr<const Source>& try_open(const std::string& path) const {
    return try_open(path, task_);
  }

  [[nodiscard]] const std::shared_ptr<const Source>& try_open(const std::string& path,
                                                              const Task& task) const {
    return files_.get(
        path, [&](const std::string& address) { return remote::try_open(address, &visit_, task); });
  }

  [[nodiscard]] const Listing& listing(const std::string& folder) const {
    return listings_.get(without_last_slashes(folder), [&](const std::string& address) {
      Listing listing;
      for (remote::Entry& entry : remote::list(address, &visit_, task_))
        (entry.is_folder ? listing.folders : listing.files).insert(std::move(entry.name));
      return listing;
    });
  }

 private:
  static std::optional<FileType> type_in(const Listing& above, const std::string& path) {
    const std::string name(os::file_name(without_last_slashes(path)));
    if (above.files.contains(name) && !path.ends_with('/')) return FileType::regular;
    return above.folders.contains(name) ? std::optional(FileType::folder) : std::nullopt;
  }

  [[nodiscard]] bool has_entries(const std::string& folder) const {
    const Listing& found = listing(folder);
    return !found.files.empty() || !found.folders.empty();
  }

  [[nodiscard]] bool is_file(const std::string& path) const {
    return !path.ends_with('/') && remote::path_in_address(path).begin < path.size() &&
           try_open(path);
  }

  /// One level of a glob. As on a disk, a name that exists is meant literally.
  [[nodiscard]] std::vector<std::string> matches_in(const std::vector<std::string>& folders,
                                                    const std::string& pattern,
                                                    bool with_files) const {
    if (folders.size() > 1) {
      os::for_each_file(
          folders.size(), latency().with_threads({}), "listing",
          [&](std::size_t i, const Task& /*task*/) { std::ignore = listing(folders[i]); }, task_);
    }
    std::vector<std::string> paths;
    for (const std::string& folder : folders) {
      std::set<std::string, std::less<>> names = listing(folder).folders;
      if (with_files) names.insert(listing(folder).files.begin(), listing(folder).files.end());
      if (names.contains(pattern)) {
        paths.push_back(os::join(folder, pattern));
        continue;
      }
      for (const std::string& name : names) {
        if (name.starts_with('.') && !pattern.starts_with('.')) continue;
        if (os::name_matches(pattern, name)) paths.push_back(os::join(folder, name));
      }
    }
    return paths;
  }

  Task task_;
  mutable remote::Visit visit_;
  Memo<Listing> listings_;
  Memo<std::shared_ptr<const Source>> files_;
};

class RemoteFolder : public Folder {
 public:
  RemoteFolder(const RemotePlace& place, const std::string& path)
      : Folder(path), place_(place), path_(path) {}

  [[nodiscard]] std::optional<std::string> read(std::string_view file) const final {
    if (!has(file)) return std::nullopt;
    return read_small_file(place_, path_of(file));
  }

 protected:
  [[nodiscard]] const RemotePlace& place() const { return place_; }
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  const RemotePlace& place_;
  std::string path_;
};

class ListedFolder final : public RemoteFolder {
 public:
  ListedFolder(const RemotePlace& place, const std::string& path)
      : RemoteFolder(place, path),
        files_(place.listing(path).files),
        names_(files_.begin(), files_.end()) {
    if (!files_.contains(commit_record)) return;
    fail_on(ErrorKind::io, name(),
            "was copied in the middle of being rewritten: it has {}.\nCopy it again.",
            commit_record);
  }

  [[nodiscard]] const std::vector<std::string>& list() const override { return names_; }
  [[nodiscard]] std::vector<std::string> folders() const override {
    std::vector<std::string> names;
    std::ranges::copy_if(place().listing(path()).folders, std::back_inserter(names),
                         [](const std::string& name) { return !name.starts_with('.'); });
    return names;
  }
  [[nodiscard]] bool has(std::string_view file) const override { return files_.contains(file); }
  [[nodiscard]] std::string path_of(std::string_view file) const override {
    return os::join(path(), file);
  }

 private:
  const std::set<std::string, std::less<>>& files_;
  std::vector<std::string> names_;
};

/// On a plain web server, a file is found only by asking for it by name.
class UnlistedFolder final : public RemoteFolder {
 public:
  using RemoteFolder::RemoteFolder;

  [[nodiscard]] const std::vector<std::string>& list() const override {
    if (!names_) names_ = find_names();
    return *names_;
  }
  [[nodiscard]] bool has(std::string_view file) const override {
    return place().try_open(path_of(file)) != nullptr;
  }
  [[nodiscard]] std::string path_of(std::string_view file) const override {
    return os::join(path(), remote::percent_encode(file));
  }

 private:
  [[nodiscard]] std::vector<std::string> find_names() const {
    if (auto text = read(manifest_name)) {
      std::vector<std::string> names{std::string(manifest_name)};
      const std::string manifest = os::join(name(), manifest_name);
      for (ShardInfo& file : parse_manifest(manifest, std::move(*text)).files) {
        if (!shard_number(file.name))
          fail_on(manifest, "lists {}, which is not the name of a shard.", excerpt(file.name));
        names.push_back(std::move(file.name));
      }
      return names;
    }
    for (const std::string_view model :
         {usual_model_index, usual_model_file, torch_model_index, torch_model_file}) {
      if (has(model)) return {std::string(model)};
    }
    try {
      if (has(torch::checkpoint_metadata)) return {std::string(torch::checkpoint_metadata)};
    } catch (const Error&) {
      return {};  // Many servers refuse every hidden name.
    }
    return {};
  }

  mutable std::optional<std::vector<std::string>> names_;
};

std::unique_ptr<const Folder> RemotePlace::folder(const std::string& path,
                                                  std::string_view /*key*/) const {
  if (can_list(path)) return std::make_unique<ListedFolder>(*this, path);
  return std::make_unique<UnlistedFolder>(*this, path);
}

}  // namespace

std::unique_ptr<const Place> make_remote_place(const Task& task) {
  return std::make_unique<RemotePlace>(task);
}

void fail_for_no_listing(const std::string& address, const std::string& folder,
                         std::string_view problem) {
  fail_on(
      ErrorKind::not_found, shown(address),
      "{}, and plain HTTP cannot list a folder.\nName the files, in a list or with a range such "
      "as {}.",
      problem, shell_path(os::join(shown(folder), "shard_{0000..0015}.npy")));
}

}  // namespace shardwise
