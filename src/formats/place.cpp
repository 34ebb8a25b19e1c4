#include "formats/place.hpp"
#include <algorithm>
#include <mutex>
#include "base/arithmetic.hpp"
#include "base/os/path.hpp"
#include "base/os/publication.hpp"
#include "base/scheme.hpp"
#include "formats/series.hpp"
#include "storage/file_source.hpp"
#include "storage/remote/store.hpp"

namespace shardwise {
namespace {

class LocalFolder final : public Folder {
 public:
  LocalFolder(const std::string& path, std::string_view key) : Folder(path), view_(path, key) {}

  [[nodiscard]] const std::vector<std::string>& list() const override {
    if (!names_) names_ = view_.list();
    return *names_;
  }
  [[nodiscard]] std::vector<std::string> folders() const override {
    std::vector<std::string> names = os::glob(os::join(escape_glob(view_.folder()), "*/"));
    // A link that leads nowhere is matched too, without the slash.
    std::erase_if(names, [](const std::string& path) { return !path.ends_with('/'); });
    for (std::string& path : names)
      path = std::string(os::file_name(std::string_view(path).substr(0, path.size() - 1)));
    return names;
  }
  [[nodiscard]] bool has(std::string_view file) const override {
    return std::ranges::find(list(), file) != list().end();
  }
  [[nodiscard]] std::string path_of(std::string_view file) const override {
    return view_.path_of(std::string(file));
  }
  [[nodiscard]] std::optional<std::string> read(std::string_view file) const override {
    return view_.read(std::string(file));
  }
  [[nodiscard]] bool is_mid_commit() const override { return view_.is_mid_commit(); }
  [[nodiscard]] bool is_current() const override { return view_.is_current(); }

 private:
  os::FolderView view_;
  mutable std::optional<std::vector<std::string>> names_;
};

class LocalPlace final : public Place {
 public:
  explicit LocalPlace(bool maps_files) : maps_files_(maps_files) {}

  [[nodiscard]] bool is_remote() const override { return false; }
  [[nodiscard]] bool can_list(const std::string& /*folder*/) const override { return true; }

  [[nodiscard]] std::optional<os::FileType> type_of(const std::string& path) const override {
    const auto status = os::status(path);
    return status ? std::optional(status->type) : std::nullopt;
  }
  [[nodiscard]] bool exists(const std::string& path) const override {
    return os::status(path).has_value();
  }
  [[nodiscard]] std::string beside(const std::string& path, std::string_view name) const override {
    return os::join(os::parent(path), name);
  }
  [[nodiscard]] std::vector<std::string> glob(const std::string& pattern) const override {
    return os::glob(pattern);
  }
  [[nodiscard]] std::unique_ptr<const Folder> folder(const std::string& path,
                                                     std::string_view key) const override {
    return std::make_unique<LocalFolder>(path, key);
  }
  [[nodiscard]] OpenedFile open(const std::string& path) const override {
    // An absolute path works even if the current folder is gone.
    const auto file = std::make_shared<OpenFile>(
        path, path.starts_with('/') ? std::string() : current_folder(), maps_files_);
    return {file, file->lasting()};
  }

 private:
  [[nodiscard]] const std::string& current_folder() const {
    const std::lock_guard lock(mutex_);
    if (current_folder_.empty()) current_folder_ = os::current_folder();
    return current_folder_;
  }

  bool maps_files_;
  mutable std::mutex mutex_;
  mutable std::string current_folder_;
};

}  // namespace

std::string read_small_file(const Place& place, const std::string& path) {
  const auto file = place.open(path).now;
  if (file->size() > GiB) fail_on(file->name(), "is over the limit of 1 GiB for a text file.");
  return file->read_text(0, file->size());
}

Places::Places(const Task& task, bool maps_files)
    : task_(task),
      local_(std::make_unique<LocalPlace>(maps_files)),
      remote_(make_remote_place(task)) {}

const Place& Places::of(std::string_view path) const {
  return is_address(path) ? *remote_ : *local_;
}

std::string shown(const std::string& path) {
  return is_address(path) ? remote::shown(path) : without_secrets(path);
}

}  // namespace shardwise
