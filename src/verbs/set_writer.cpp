#include "verbs/set_writer.hpp"

#include <algorithm>
#include <unordered_set>

#include "array/array_impl.hpp"
#include "array/set_remarks.hpp"
#include "base/json.hpp"
#include "base/os/workers.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/model_index.hpp"
#include "formats/shard_names.hpp"
#include "verbs/digester.hpp"
#include "verbs/shard_writer.hpp"
#include "verbs/writer/finish.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t usual_model_file_bytes = 5'000'000'000;

/// How many arrays go into each file, in order.
std::vector<std::size_t> plan_files(std::span<const ArrayInfo> arrays, const SaveOptions& options) {
  std::uint64_t left = 0;
  for (const ArrayInfo& array : arrays) left = checked_add(left, array.spec.bytes());
  const auto wanted = options.num_shards;
  if (wanted && (*wanted == 0 || *wanted > arrays.size())) {
    fail("{} cannot fill {}, since an array of a set is never split.",
         format_count(arrays.size(), "array"), format_count(*wanted, "file"));
  }
  std::vector<std::size_t> counts;
  for (std::size_t next = 0; next < arrays.size();) {
    const std::uint64_t later_files = wanted ? *wanted - counts.size() - 1 : 0;
    const std::uint64_t room =
        wanted ? left / (later_files + 1) : options.shard_bytes.value_or(usual_model_file_bytes);
    const std::size_t first = next;
    std::uint64_t size = arrays[next++].spec.bytes();
    // A size is a limit. An even share is only an aim, which half of an array may pass.
    while (next + later_files < arrays.size() &&
           size + arrays[next].spec.bytes() / (wanted ? 2 : 1) <= room) {
      size += arrays[next++].spec.bytes();
    }
    counts.push_back(next - first);
    left -= size;
  }
  return counts;
}

/// Diffusers and PEFT look for weights under names of their own, so a model keeps those.
std::string weights_stem(const ArraySet& set, const Array& first) {
  const auto& companions = set.remarks().companions;
  if (companions.empty()) return "model";
  const std::string companion = shown(companions.front());
  const std::string folder = companion.substr(0, companion.rfind('/') + 1);
  for (const char* stem : {"diffusion_pytorch_model", "adapter_model"}) {
    if (first.impl().name().starts_with(folder + stem)) return stem;
  }
  return "model";
}

bool is_weights_file(const std::string& name, const std::string& stem) {
  return name == stem + ".safetensors" || name == stem + std::string(model_index_suffix) ||
         os::name_matches(stem + "-[0-9]*-of-[0-9]*.safetensors", name);
}

std::string format_index(std::span<const ArrayInfo> arrays,
                         std::span<const SafetensorsFile> files) {
  Json::Object homes;
  std::uint64_t total = 0;
  for (const auto& [path, count] : files) {
    for (const ArrayInfo& array : arrays.subspan(homes.size(), count)) {
      homes.emplace_back(array.name, os::file_name(path));
      total += array.spec.bytes();
    }
  }
  return Json(Json::Object{{"metadata", Json::Object{{"total_size", total}}},
                           {"weight_map", std::move(homes)}})
      .dump_file();
}

/// Copies a model's other files into the stage, but for those that the folder has already.
void stage_companions(const os::Publication& publication, std::span<const std::string> companions,
                      const SaveOptions& options, os::Change& change) {
  os::as_task(options.execution, "copying", [&](const Task& task) {
    const Places places(task);
    for (const std::string& path : companions) {
      const std::string name(os::file_name(shown(path)));
      const std::string target = os::join(publication.folder(), name);
      const auto source = places.of(path).open(path).now;
      const auto old = os::status(target) ? places.of(target).open(target).now : nullptr;
      bool is_same = old && old->size() == source->size();
      os::write_new_file(publication.staged(name), "");
      if (!is_address(path)) {  // It may be a private one, such as a token.
        const os::File copy = os::File::open_for_writing(publication.staged(name));
        os::try_set_mode(copy, os::permissions_of(copy).mode &
                                   (os::permissions_of(os::File::open(path)).mode | 0600));
        change.never_widened.push_back(name);
      }
      for (std::uint64_t at = 0; at < source->size(); at += 4 * MiB) {
        task.checkpoint();
        const std::string part = source->read_text(at, std::min(4 * MiB, source->size() - at));
        is_same = is_same && part == old->read_text(at, part.size());
        os::write_part(publication.staged(name), at, std::as_bytes(std::span(part)));
      }
      if (is_same) continue;
      if (old && !options.overwrite) {
        fail_on(ErrorKind::exists, target,
                "exists already, and differs from the model's.\nTo replace it, pass --overwrite "
                "(overwrite=True).");
      }
      change.install.push_back(name);
      if (old) change.remove.push_back(name);
    }
  });
}

}  // namespace

bool names_an_archive(const std::string& path) {
  return has_extension(path, ".safetensors") || has_extension(path, ".npz");
}

bool names_one_file(const std::string& path) {
  return names_an_archive(path) || has_extension(path, ".npy");
}

std::vector<LeftOut> left_out_but_companions(const ArraySet& set) {
  std::unordered_set<std::string> companions;
  for (const std::string& path : set.remarks().companions) companions.insert(shown(path));
  std::vector<LeftOut> rest = set.left_out();
  std::erase_if(rest, [&](const LeftOut& one) { return companions.contains(one.name); });
  return rest;
}

void require_one_size(const SaveOptions& options) {
  if (options.num_shards && options.shard_bytes)
    fail("give the number of shards or their size, not both.");
  if (options.shard_bytes == 0U) fail("a shard's size must be at least 1.");
}

SetWriter::SetWriter(std::string path, const SaveOptions& options)
    : path_(std::move(path)), options_(options) {
  require_one_size(options);
  if (names_one_file(path_)) {
    const auto old = os::status(path_);
    if (options.num_shards > 1U || options.shard_bytes ||
        (old && old->type == os::FileType::folder)) {
      fail_on(path_, "is the name of one file, not of shards.\nFor a folder, write {}.",
              shell_path(path_ + '/'));
    }
    file_.emplace(path_, os::replace_if(options.overwrite));
    return;
  }
  if (format_by_name(os::file_name(path_)) != nullptr || has_extension(path_, ".bin")) {
    fail_on(path_,
            "is named for a format that is not written.\nEnd the name in .safetensors or .npz, or "
            "with a slash for a folder.");
  }
  finish_writing(publication_.emplace(path_, os::Publication::Unclosed::allow), options_.execution);
  find_hidden_names(path_, options_.overwrite);
  survey_folder();
}

void SetWriter::survey_folder() {
  existing_ = os::list_files(path_);
  std::erase_if(existing_, [](const std::string& name) {
    const bool has_arrays = format_by_name(name) != nullptr || name.ends_with(".index.json") ||
                            name.starts_with("pytorch_model") || name == manifest_name ||
                            name == corpus_payload_name;
    return name.starts_with('.') || !has_arrays || is_training_state(name);
  });
  std::ranges::sort(existing_);
  if (existing_.empty() || options_.overwrite) return;
  fail_on(ErrorKind::exists, os::join(path_, existing_.front()),
          "exists already.\nWrite to another folder. To replace this one's weights, pass "
          "--overwrite (overwrite=True).");
}

std::string SetWriter::folder() const { return file_ ? os::parent(path_) : path_; }

SaveReport SetWriter::write(const ArraySet& set) {
  require_arrays(set);
  Contents contents{set.arrays(options_.execution), {}};
  for (std::size_t i = 0; i < contents.arrays.size(); ++i)
    contents.infos.push_back({set.names()[i], contents.arrays[i].spec()});
  SaveReport report = within(path_, "cannot be written", [&] {
    return file_ ? write_file(*file_, set, contents)
                 : write_model(publication_.value(), set, contents);
  });
  report.digest = digest_of_set(contents.infos);
  report.arrays = std::move(contents.infos);
  return report;
}

SaveReport SetWriter::write_file(os::PendingFile& file, const ArraySet& set,
                                 Contents& contents) const {
  const Execution& execution = options_.execution;
  std::uint64_t count = contents.arrays.size();
  if (has_extension(path_, ".safetensors")) {
    const SafetensorsFile all{file.staged(), count};
    write_safetensors(contents, {&all, 1}, set.remarks().metadata, execution);
  } else if (has_extension(path_, ".npz")) {
    write_npz(contents, file.staged(), execution);
  } else if (count == 1) {
    write_npy(contents, file.staged(), execution);
    count = contents.arrays.front().spec().rows();
  } else {
    fail("there are {} arrays, and an .npy file holds one.\nEnd the name in .safetensors or .npz.",
         count);
  }
  file.commit(execution);
  return {.shards = {{path_, count}}, .digest = {}, .left_out = set.left_out()};
}

SaveReport SetWriter::write_model(os::Publication& publication, const ArraySet& set,
                                  Contents& contents) const {
  const std::string stem = weights_stem(set, contents.arrays.front());
  const std::string index = stem + std::string(model_index_suffix);
  SaveReport report;
  os::Change change{{}, published_files(path_)};
  for (const std::string& name : existing_) {
    if (is_weights_file(name, stem)) {
      change.remove.insert(name == index ? change.remove.begin() : change.remove.end(), name);
    } else if (shard_number(name) || name == manifest_name) {
      continue;
    } else if (has_extension(name, ".npy") || has_extension(name, model_index_suffix) ||
               name == usual_model_file || name == corpus_payload_name ||
               has_extension(name, ".distcp")) {
      fail_on(ErrorKind::exists, os::join(path_, name),
              "would be read in place of the new weights.\nWrite to another folder.");
    } else {
      report.hidden.push_back(os::join(path_, name));
    }
  }

  const std::vector<std::size_t> counts = plan_files(contents.infos, options_);
  publication.begin();
  stage_companions(publication, set.remarks().companions, options_, change);
  for (const std::string& name : change.install) report.copied.push_back(os::join(path_, name));
  std::vector<SafetensorsFile> files;
  for (const std::size_t count : counts) {
    const std::string& name = change.install.emplace_back(
        counts.size() == 1
            ? stem + ".safetensors"
            : fmt::format("{}-{:05}-of-{:05}.safetensors", stem, files.size() + 1, counts.size()));
    files.push_back({publication.staged(name), count});
    report.shards.push_back({os::join(path_, name), count});
  }
  write_safetensors(contents, files, set.remarks().metadata, options_.execution);
  if (files.size() > 1) {
    os::write_new_file(publication.staged(index), format_index(contents.infos, files));
    change.install.push_back(index);
  }
  publication.commit(change, options_.execution);
  report.left_out = left_out_but_companions(set);
  return report;
}

}  // namespace shardwise
