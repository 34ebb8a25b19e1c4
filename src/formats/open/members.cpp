#include "formats/open/members.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/open/layouts.hpp"

namespace shardwise {
namespace {

std::string with_key(const std::string& name, const std::string& key) {
  return name.empty() || key.empty() ? name + key : name + ':' + key;
}

/// These are common beside arrays, and are not worth a look, which behind a network is a request.
bool is_named_as_text(std::string_view name) {
  return std::ranges::any_of(split(".json .jsonl .md .txt .csv .log .py .yaml .yml .toml", ' '),
                             [&](std::string_view ending) { return has_extension(name, ending); });
}

const FileFormat* format_at(const Place& place, const std::string& path) {
  if (is_named_as_text(path)) return nullptr;
  if (!place.is_remote() && place.type_of(path) != os::FileType::regular) return nullptr;
  const OpenedFile file = place.open(path);
  for (const std::string_view ending : {".npy.gz", ".npy.bz2", ".npy.xz", ".npy.zst"}) {
    if (has_extension(file.now->name(), ending))
      fail_on(file.now->name(), "is a compressed .npy file.\nDecompress it first.");
  }
  const FileFormat* format = format_of(*file.now);
  return format == &npz_format && !format->open(file)->holds_arrays() ? nullptr : format;
}

}  // namespace

void Members::add(const std::string& name, Array array) {
  names_.push_back(prefix_ + name);
  arrays_.emplace_back([array = std::move(array)](const Task& /*task*/) { return array; });
}

void Members::add(const std::string& name, std::shared_ptr<const Archive> file, std::size_t index) {
  OpenOptions options = opener_.options();
  options.execution = {};  // Its callback may be gone by the time of the call.
  names_.push_back(prefix_ + name);
  arrays_.emplace_back(
      [file = std::move(file), index, options = std::move(options)](const Task& task) {
        const Part part{{Location::Kind::file, {}}};
        return join({&part, 1}, {{file->member(index, task)}}, options, StoredAs::void_only);
      });
}

void Members::add_file(const std::string& name, const std::shared_ptr<const Archive>& file) {
  for (std::size_t i = 0; i < file->keys().size(); ++i)
    add(with_key(name, file->keys()[i]), file, i);
}

bool Members::add_joined(const std::string& name,
                         const std::vector<std::shared_ptr<const Archive>>& files,
                         const std::function<std::vector<Part>()>& parts) {
  const auto& keys = files.front()->keys();
  std::vector<std::vector<Header>> columns(keys.size());
  for (const auto& file : files) {
    if (!std::ranges::is_permutation(file->keys(), keys)) return false;
    for (std::size_t k = 0; k < keys.size(); ++k) {
      const auto index = file->keys()[k] == keys[k] ? k : find_member(*file, name, keys[k]);
      const Layout& layout = columns[k]
                                 .emplace_back(Header{file->member(index, opener_.places().task())})
                                 .stored.layout;
      if (files.size() > 1 &&
          !have_like_rows(columns[k].front().stored.layout, layout, opener_.options())) {
        return false;
      }
    }
  }
  const std::vector<Part> found = parts();
  for (std::size_t k = 0; k < keys.size(); ++k) {
    add(with_key(name, keys[k]),
        join(found, std::move(columns[k]), opener_.options(), StoredAs::void_only));
  }
  return true;
}

void Members::mark_as_folder(std::size_t position) {
  if (prefix_.empty()) main_ = position;
  remarks_.aliases.emplace_back(prefix_.substr(0, prefix_.size() - 1), position);
}

void Members::add_folder(const Inventory& inventory, const std::string& prefix) {
  const std::size_t outer = prefix_.size();
  prefix_ += prefix;
  unless_refused(inventory.name(), [&] { layout_of(inventory).gather(*this, inventory); });
  prefix_.resize(outer);
}

void Members::for_each_subfolder(
    const Inventory& inventory,
    const std::function<void(const Inventory&, const std::string&)>& visit) {
  const std::vector<std::string> names = inventory.subfolders();
  ancestors_.push_back(&inventory);
  for (const std::string& name : names) {
    const std::string path = os::join(inventory.path, name);
    const auto is_it = [&](const Inventory* above) { return os::is_same_file(above->path, path); };
    if (!inventory.place.is_remote() && std::ranges::any_of(ancestors_, is_it)) {
      leave_out(shown(path), "it is a link to a folder that holds it");
    } else {
      unless_refused(shown(path), [&] { visit(opener_.inventory(path), name); });
    }
  }
  ancestors_.pop_back();
}

std::vector<std::pair<std::string, const FileFormat*>> Members::recognise_others(
    const Inventory& inventory, std::span<const std::string_view> taken) {
  std::vector<std::string> names = inventory.others;
  std::erase_if(names, [&](const auto& name) { return std::ranges::count(taken, name) > 0; });
  std::vector<std::string> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) paths.push_back(inventory.folder->path_of(name));
  std::vector<const FileFormat*> formats(names.size());
  std::vector<std::optional<Error>> errors(names.size());
  opener_.for_each_header(inventory.place, names.size(), [&](std::size_t i, const Task& /*task*/) {
    try {
      formats[i] = format_at(inventory.place, paths[i]);
    } catch (const Error& error) {
      errors[i] = error;
    }
  });
  std::vector<std::pair<std::string, const FileFormat*>> found;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (const auto& error = errors[i]) {
      object(inventory.name_of(names[i]), *error);
    } else if (formats[i] != nullptr) {
      found.emplace_back(names[i], formats[i]);
    } else if (inventory.place.is_remote() ||
               inventory.place.type_of(paths[i]) != os::FileType::folder) {
      leave_out(inventory.name_of(names[i]), "it is in no format of arrays that shardwise knows");
    }
  }
  return found;
}

void Members::leave_out(std::string name, std::string reason) {
  remarks_.left_out.push_back({std::move(name), std::move(reason)});
}

void Members::object(std::string name, const Error& why) {
  const std::string_view message = why.what();
  leave_out(std::move(name), std::string(message.substr(0, message.find('\n'))));
  if (!remarks_.objection) remarks_.objection = why;
}

void Members::unless_refused(const std::string& name, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    object(name, error);
  }
}

ArraySet Members::finish(const std::string& label, const std::function<Array()>& as_one) && {
  if (names_.empty() && remarks_.objection) throw Error(*remarks_.objection);
  remarks_.is_tree = as_one != nullptr;
  if (main_) {
    SetRemarks alone{.left_out = remarks_.left_out, .is_tree = true};
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (i != *main_)
        alone.left_out.push_back({os::join(label, names_[i]), "the other side is one array"});
    }
    alone.aliases = {{names_[*main_], 0}, {"", 0}};
    ArraySet one =
        ArraySet(arrays_[*main_](opener_.places().task()), label).with_remarks(std::move(alone));
    if (names_.size() == 1 && !remarks_.objection) return one;
    remarks_.as_one_array = std::move(one);
  } else if (as_one) {
    try {
      remarks_.as_one_array = ArraySet(as_one(), label);
    } catch (const Error& error) {
      if (names_.empty()) throw;
      remarks_.as_one_array = error;
    }
  }
  auto open = [arrays = std::make_shared<const decltype(arrays_)>(std::move(arrays_))](
                  std::size_t position, const Task& task) { return (*arrays)[position](task); };
  return ArraySet(std::move(names_), std::move(open), label).with_remarks(std::move(remarks_));
}

}  // namespace shardwise
