#include "formats/open/members.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/open/layouts.hpp"
#include "shardwise/views.hpp"

namespace shardwise {
namespace {

std::string with_key(const std::string& name, const std::string& key) {
  return name.empty() || key.empty() ? name + key : name + ':' + key;
}

/// Where each of `keys` is in `file`. Empty unless the file has just those.
std::optional<std::vector<std::size_t>> positions_in(const Archive& file,
                                                     const std::vector<std::string>& keys) {
  if (file.keys().size() != keys.size()) return std::nullopt;
  std::vector<std::size_t> positions(keys.size());
  std::iota(positions.begin(), positions.end(), 0);
  if (file.keys() == keys) return positions;
  std::unordered_map<std::string_view, std::size_t> own;
  for (const std::size_t i : positions) own.emplace(file.keys()[i], i);
  for (std::size_t k = 0; k < keys.size(); ++k) {
    const auto found = own.extract(keys[k]);
    if (!found) return std::nullopt;
    positions[k] = found.mapped();
  }
  return positions;
}

std::string first_line(const Error& error) {
  const std::string_view message = error.what();
  return std::string(message.substr(0, message.find('\n')));
}

}  // namespace

// These are common beside arrays, and are not worth a look, which behind a network is a request.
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

Array Members::Member::open(const OpenOptions& options, const Task& task) const {
  if (!file) return make(options);
  const Part part{{Location::Kind::file, {}}};
  std::vector<Header> header;
  header.push_back({file->member(index, task)});
  return join({&part, 1}, std::move(header), options, StoredAs::void_only);
}

void Members::add(const std::string& name, Array array) {
  names_.push_back(prefix_ + name);
  arrays_.push_back(
      {.make = [array = std::move(array)](const OpenOptions& /*applied*/) { return array; }});
}

void Members::add(const std::string& name, std::function<Array()> open) {
  names_.push_back(prefix_ + name);
  arrays_.push_back({.make = [open = std::move(open)](const OpenOptions& options) {
    const Overflow overflow = options.allow_overflow ? Overflow::allow : Overflow::refuse;
    return options.dtype ? cast(open(), *options.dtype, overflow) : open();
  }});
}

void Members::add(const std::string& name, std::shared_ptr<const Archive> file, std::size_t index) {
  names_.push_back(prefix_ + name);
  arrays_.push_back({std::move(file), index});
}

void Members::add_file(const std::string& name, const std::shared_ptr<const Archive>& file) {
  if (!wanted_) file->prefetch_headers(opener_.places().task());
  for (std::size_t i = 0; i < file->keys().size(); ++i)
    add(with_key(name, file->keys()[i]), file, i);
  add_remarks(name, *file);
}

void Members::add_remarks(const std::string& name, const Archive& file) {
  const SetRemarks& more = file.remarks();
  for (const auto& [key, reason] : more.left_out) leave_out_value(with_key(name, key), reason);
  for (const Objection& objection : more.objections)
    remarks_.objections.push_back({prefix_ + with_key(name, objection.name), objection.error});
  if (!prefix_.empty() || !name.empty()) return;
  for (const auto& entry : more.metadata) {
    if (metadata_keys_.insert(entry.first).second) remarks_.metadata.push_back(entry);
  }
}

void Members::add_companions(const std::function<std::vector<std::string>()>& find) {
  if (prefix_.empty()) remarks_.companions = find();
}

bool Members::add_joined(const std::string& name,
                         const std::vector<std::shared_ptr<const Archive>>& files,
                         const std::function<std::vector<Part>()>& parts) {
  const auto& keys = files.front()->keys();
  std::vector<std::vector<Header>> columns(keys.size());
  std::vector<std::vector<std::size_t>> positions;
  for (const auto& file : files) {
    auto own = positions_in(*file, keys);
    if (!own || (files.size() > 1 && !file->may_be_rows())) return false;
    positions.push_back(std::move(*own));
  }
  for (std::size_t f = 0; f < files.size(); ++f) {
    const auto& file = files[f];
    file->prefetch_headers(opener_.places().task());
    for (std::size_t k = 0; k < keys.size(); ++k) {
      const std::size_t index = positions[f][k];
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
  for (const auto& file : files) add_remarks(name, *file);
  return true;
}

void Members::mark_as_folder(std::size_t position) {
  if (prefix_.empty()) main_ = position;
  remarks_.aliases.emplace_back(prefix_.substr(0, prefix_.size() - 1), position);
}

void Members::add_folder(const Inventory& inventory, const std::string& prefix) {
  const std::size_t outer = prefix_.size();
  if (prefix.empty()) root_ = os::join(inventory.name(), "");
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
    if (wanted_ && !(*wanted_ + '/').starts_with(prefix_ + name + '/')) continue;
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
  const std::unordered_set<std::string_view> own(taken.begin(), taken.end());
  std::erase_if(names, [&](const std::string& name) { return own.contains(name); });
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

void Members::object(std::string name, const Error& why, bool is_beside_model) {
  remarks_.objections.push_back(
      {name.starts_with(root_) ? name.substr(root_.size()) : name, why, is_beside_model});
  leave_out(std::move(name), first_line(why));
}

void Members::leave_out_value(const std::string& name, std::string reason) {
  leave_out(prefix_ + name, std::move(reason));
}

void Members::object_to_value(const std::string& name, const Error& why) {
  remarks_.objections.push_back({prefix_ + name, why});
  leave_out_value(name, first_line(why));
}

void Members::unless_refused(const std::string& name, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    object(name, error);
  }
}

Array Members::find(const std::string& label, const std::optional<std::string>& name) const {
  const auto open = [&](std::size_t i) {
    return arrays_[i].open(opener_.options(), opener_.places().task());
  };
  if (!name) refuse_left_out(remarks_, label, name, names_.size());
  if (name && std::ranges::count(names_, *name) == 0) {
    if (main_ && name == unnamed_key) return open(*main_);
    refuse_left_out(remarks_, label, name, names_.size());
    // It may lie in a file or a folder that could not be read.
    for (const Objection& objection : remarks_.objections) {
      const std::string& other = objection.name;
      if (names_.empty() || other.starts_with(*name) || name->starts_with(other + ':') ||
          name->starts_with(other + '/'))
        throw Error(objection.error);
    }
    if (names_.empty()) fail_on(label, "has no array named {}.", excerpt(*name));
  }
  return open(find_key(names_, label, name));
}

ArraySet Members::finish(const std::string& label, const std::function<Array()>& as_one) && {
  if (names_.empty() && !remarks_.objections.empty())
    throw Error(remarks_.objections.front().error);
  remarks_.is_tree = as_one != nullptr;
  if (main_) {
    SetRemarks alone{.left_out = remarks_.left_out, .is_tree = true};
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (i != *main_)
        alone.left_out.push_back({os::join(label, names_[i]), "the other side is one array"});
    }
    alone.aliases = {{names_[*main_], 0}, {"", 0}};
    ArraySet one = ArraySet(arrays_[*main_].open(opener_.options(), opener_.places().task()), label)
                       .with_remarks(std::move(alone));
    if (names_.size() == 1 && remarks_.objections.empty()) return one;
    remarks_.as_one_array = std::move(one);
  } else if (as_one) {
    try {
      remarks_.as_one_array = ArraySet(as_one(), label);
    } catch (const Error& error) {
      if (names_.empty()) throw;
      remarks_.as_one_array = error;
    }
  }
  OpenOptions options = opener_.options();
  options.execution = {};  // Its callback may be gone by the time of a call.
  auto open = [arrays = std::make_shared<const std::vector<Member>>(std::move(arrays_)),
               options = std::move(options)](std::size_t position, const Task& task) {
    return (*arrays)[position].open(options, task);
  };
  return ArraySet(std::move(names_), std::move(open), label).with_remarks(std::move(remarks_));
}

}  // namespace shardwise
