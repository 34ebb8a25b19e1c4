#include "api/dataset.hpp"

#include <algorithm>
#include <deque>

#include "api/open_file.hpp"
#include "core/fail.hpp"
#include "format/manifest.hpp"
#include "format/shard_names.hpp"
#include "format/shard_order.hpp"
#include "format/sniff.hpp"
#include "os/path.hpp"
#include "os/publication.hpp"
#include "os/workers.hpp"
#include "shardwise/views.hpp"
#include "views/concatenate.hpp"

namespace shardwise {
namespace {

constexpr int attempts_against_writers = 4;

[[noreturn]] void fail_for_no_shards(const os::FolderView& view) {
  std::string advice;
  for (const std::string& name : view.list()) {
    if (name.starts_with('.') || format_by_name(name) == FileFormat::unknown) continue;
    advice = fmt::format("\nTo read its archives, name an array: '{}:KEY'.",
                         os::join(escape_glob(view.folder()), "*" + name.substr(name.rfind('.'))));
  }
  fail_on(ErrorKind::not_found, view.folder(), "has no .npy files.{}", advice);
}

/// One attempt to open a list of sources.
class Opener {
 public:
  explicit Opener(const OpenOptions& options) : options_(options) {}

  Dataset open(const std::vector<std::string>& sources, Sidecars sidecars) {
    std::size_t locations = 0;
    for (const std::string& source : sources) {
      for (Location& location : resolve(source, options_.allow_gaps)) {
        ++locations;
        if (location.is_folder) {
          add_folder(location.path);
        } else {
          files_.push_back({std::move(location)});
        }
      }
    }
    require_shard_count(files_.size());
    Dataset dataset = read_headers();
    if (locations == 1 && !folders_.empty()) add_sidecars(dataset, sidecars);
    return dataset;
  }

  /// A folder into which a writer has committed since this attempt began.
  [[nodiscard]] const std::string* changed_folder() const {
    for (const Folder& folder : folders_) {
      if (!folder.view.is_current()) return &folder.view.folder();
    }
    return nullptr;
  }

 private:
  struct Folder {
    os::FolderView view;
    std::optional<Manifest> manifest{};
  };

  struct File {
    Location location;
    const Manifest* manifest = nullptr;
    const ShardInfo* entry = nullptr;
  };

  void add_folder(const std::string& path) {
    Folder& folder = folders_.emplace_back(Folder{{path, key_shard_name}});
    const auto names = order_folder(path, folder.view.list(), options_.allow_gaps);
    std::vector<const ShardInfo*> entries;
    if (auto text = folder.view.read(std::string(manifest_name))) {
      folder.manifest = parse_manifest(os::join(path, manifest_name), std::move(*text));
      entries = match_files(*folder.manifest, path, names, options_.allow_gaps);
    }
    if (names.empty()) fail_for_no_shards(folder.view);
    for (std::size_t i = 0; i < names.size(); ++i) {
      files_.push_back({{folder.view.path_of(names[i])},
                        folder.manifest ? &*folder.manifest : nullptr,
                        folder.manifest ? entries[i] : nullptr});
    }
  }

  [[nodiscard]] Array open_shard(const File& file, const std::string& current_folder) const {
    Stored stored = open_file(file.location, current_folder);
    if (file.manifest != nullptr) {
      require_agreement(*file.manifest, *file.entry, file.location.path,
                        {stored.layout.type.dtype, stored.layout.shape});
      stored.layout.type.dtype = file.manifest->spec.dtype;
    }
    if (options_.stored_as) reinterpret(stored, *options_.stored_as);
    return stored_array(std::move(stored));
  }

  [[nodiscard]] Dataset read_headers() const {
    const bool any_relative = std::ranges::any_of(
        files_, [](const File& file) { return !file.location.path.starts_with('/'); });
    const std::string current_folder = any_relative ? os::current_folder() : "";
    std::vector<Array> shards(files_.size(), Array(nullptr));
    os::for_each_file(files_.size(), options_.execution, "reading headers",
                      [&](std::size_t i) { shards[i] = open_shard(files_[i], current_folder); });

    std::optional<DType> stored_dtype = shards.front().spec().dtype;
    for (Array& shard : shards) {
      if (shard.spec().dtype != stored_dtype) stored_dtype.reset();
      if (options_.dtype) shard = cast(shard, *options_.dtype);
    }
    return {concatenate(std::move(shards)), std::move(stored_dtype)};
  }

  void add_sidecars(Dataset& dataset, Sidecars sidecars) const {
    const auto& [view, manifest] = folders_.front();
    if (manifest && manifest->files.size() == files_.size()) dataset.digest = manifest->digest;
    // Beside a manifest, a file of that name is the user's own: `save` removes a sample's.
    if (sidecars == Sidecars::manifest || manifest) return;
    try {
      if (auto text = view.read(std::string(sample_meta_name))) {
        dataset.sample =
            parse_sample_meta(os::join(view.folder(), sample_meta_name), std::move(*text));
      }
    } catch (const Error& error) {
      dataset.warnings.emplace_back(error.what());
    }
  }

  const OpenOptions& options_;
  std::deque<Folder> folders_;  // Files point into it, so its elements must not move.
  std::vector<File> files_;
};

}  // namespace

Dataset open_dataset(const std::vector<std::string>& sources, const OpenOptions& options,
                     Sidecars sidecars) {
  if (sources.empty()) fail("the list of sources is empty.");
  for (int attempt = 1;; ++attempt) {
    Opener opener(options);
    const std::string* changed = nullptr;
    try {
      Dataset dataset = opener.open(sources, sidecars);
      changed = opener.changed_folder();
      if (changed == nullptr) return dataset;
    } catch (const Error&) {
      changed = opener.changed_folder();
      if (changed == nullptr) throw;
    }
    if (attempt == attempts_against_writers) {
      fail_on(ErrorKind::io, *changed,
              "keeps being rewritten while it is opened.\nTry again later.");
    }
  }
}

Array open(const std::string& source, const OpenOptions& options) {
  return open_dataset({source}, options).array;
}

Array open_all(const std::vector<std::string>& sources, const OpenOptions& options) {
  return open_dataset(sources, options).array;
}

}  // namespace shardwise
