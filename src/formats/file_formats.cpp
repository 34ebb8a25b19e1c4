#include "formats/file_formats.hpp"
#include <algorithm>
#include <array>
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/scalars.hpp"
#include "base/text.hpp"
#include "formats/not_one_array.hpp"
#include "formats/npy.hpp"

namespace shardwise {
namespace {

std::string list_keys(const std::vector<std::string>& keys) { return list_excerpts(keys, 20); }

std::string head_of(const Source& source) {
  return source.read_text(0, std::min<std::uint64_t>(source.size(), 256));
}

bool begins_zip(std::string_view head) {
  return head.starts_with("PK\3\4") || head.starts_with("PK\5\6");
}

/// Before version 1.6 it was no zip, but began with a pickle of this number.
bool begins_old_torch(std::string_view head) {
  return head.starts_with('\x80') &&
         head.find("\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19") < 16;
}

bool begins_torch(std::string_view head) {
  if (!begins_zip(head) || head.size() < 30) return false;
  return head.substr(30, load_little_endian<std::uint16_t>(&head[26])).ends_with("/data.pkl");
}

/// A length of under 4 GiB, and then JSON.
bool begins_safetensors(std::string_view head) {
  return head.size() > 8 && head.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

constexpr std::string_view convert_it =
    "Open it with its own library, and save its arrays with np.savez or safetensors.";

/// The first row that fits counts.
constexpr auto all_formats = std::to_array<FileFormat>({
    {"a file from torch.save", ".pt .pth .ckpt", begins_torch, open_torch,
     "Give it the extension .pt and read FILE.pt:KEY."},
    {"an .npy file", ".npy", [](std::string_view head) { return head.starts_with(npy_magic); },
     open_npy, "Give it that extension.", true},
    {"a zip archive", ".npz", begins_zip, open_npz,
     "If it is an .npz file, give it that extension and read FILE.npz:KEY.", true},
    {"a safetensors file", ".safetensors", begins_safetensors, open_safetensors,
     "Give it that extension and read FILE.safetensors:KEY.", true},
    {"part of a torch.distributed.checkpoint folder", ".distcp", nullptr, nullptr,
     "Name the folder itself.", true},
    {"a file in the format that torch.save had before PyTorch 1.6", "", begins_old_torch, nullptr,
     "If you trust it, convert it with a later PyTorch: torch.save(torch.load(FILE, 'cpu', "
     "weights_only=False), 'new.pt')."},
    {"a GGUF file", ".gguf", [](std::string_view head) { return head.starts_with("GGUF"); },
     nullptr,
     "Read it with the gguf package, and save {t.name: gguf.dequantize(t.data, t.tensor_type) for "
     "t in gguf.GGUFReader(FILE).tensors} with sw.save."},
    {"an HDF5 file", ".h5 .hdf5", [](std::string_view head) { return head.starts_with("\x89HDF"); },
     nullptr, "In Python, open it with h5py, and pass one of its datasets to sw.open."},
    {"a Parquet file", ".parquet", [](std::string_view head) { return head.starts_with("PAR1"); },
     nullptr,
     "Only Python reads those: open a column with sw.open(\"FILE.parquet:COLUMN\"), and pass that "
     "on. sw.save makes a copy that the command can read."},
    {"an ONNX model", ".onnx", nullptr, nullptr, convert_it, true},
});

const FileFormat* format_of_head(std::string_view head) {
  const auto* found = std::ranges::find_if(all_formats, [&](const FileFormat& row) {
    return row.begins != nullptr && row.begins(head);
  });
  return found == all_formats.end() ? nullptr : found;
}

std::string describe(std::string_view head) {
  if (head.empty()) return "it is empty (0 bytes).";
  if (const FileFormat* format = format_of_head(head))
    return fmt::format("it is {}.\n{}", format->description, format->advice);
  if (head.starts_with("version https://git-lfs")) {
    return "it is a Git LFS pointer.\nFetch the data with `git lfs pull`.";
  }
  const std::string text = to_lower(trim(head.substr(head.starts_with("\xEF\xBB\xBF") ? 3 : 0)));
  if (text.starts_with("<!doctype html") || text.starts_with("<html") ||
      text.starts_with("<?xml")) {
    return fmt::format("it is an {} page, probably the error from a failed download.",
                       text.starts_with("<?xml") ? "XML" : "HTML");
  }
  if (head.starts_with("\x1F\x8B")) return "it is compressed with gzip.\nDecompress it first.";
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
    return "it is a Python pickle, which is never loaded.";
  }
  if (npy_magic.starts_with(head)) return fmt::format("it is cut short at {} bytes.", head.size());
  if (head.find_first_not_of('\0') == std::string_view::npos) {
    return fmt::format("it begins with zeros, as after an unfinished copy.\n{}", way_to_read_raw);
  }
  return fmt::format("it begins with {}.\n{}", excerpt(head.substr(0, 24)), way_to_read_raw);
}

}  // namespace

const SetRemarks& Archive::remarks() const {
  static const SetRemarks none;
  return none;
}

void refuse_left_out(const SetRemarks& remarks, const std::string& set,
                     const std::optional<std::string>& key, std::size_t arrays) {
  for (const Objection& objection : remarks.objections) {
    const bool is_meant = key ? objection.name == *key || objection.name.empty() : arrays <= 1;
    if (is_meant) throw Error(objection.error);
  }
  for (const auto& [name, reason] : remarks.left_out) {
    if (name == key) fail_on(set, "has {}, but not as an array: {}.", excerpt(name), reason);
  }
}

std::size_t find_member(const Archive& archive, const std::string& file,
                        const std::optional<std::string>& key) {
  if (!archive.is_named()) {
    if (key && key != unnamed_key) fail_on(file, "is a file of one array, which has no keys.");
    return 0;
  }
  if (!key || std::ranges::count(archive.keys(), *key) == 0)
    refuse_left_out(archive.remarks(), file, key, archive.keys().size());
  return find_key(archive.keys(), file, key);
}

std::size_t find_key(const std::vector<std::string>& keys, const std::string& file,
                     const std::optional<std::string>& key) {
  if (keys.empty()) fail_on(file, "holds no arrays.");
  if (!key) {
    if (keys.size() == 1) return 0;
    throw NotOneArray(
        file,
        fmt::format("holds {} arrays: {}.\nLoad them all with sw.load_set, or name one, as in {}.",
                    keys.size(), list_keys(keys), shell_path(file + ":" + keys.front())));
  }
  auto found = std::ranges::find(keys, *key);
  // As NumPy does, take a member's file name for its key.
  if (found == keys.end() && key->ends_with(".npy")) {
    found = std::ranges::find(keys, key->substr(0, key->size() - 4));
  }
  if (found == keys.end()) {
    for (const std::string& other : keys) {
      if (other.starts_with(*key + '.')) {
        fail_on(file,
                "has no array named {}, but has some within it.\nFor those, pass --only {} (only=) "
                "in place of the key.",
                excerpt(*key), shell_quote(*key + ".*"));
      }
      if (other.ends_with('.' + *key))
        fail_on(file, "has no array named {}.\nDid you mean {}?", excerpt(*key), excerpt(other));
    }
    fail_on(file, "has no array named {}.\nIt has {}.", excerpt(*key), list_keys(keys));
  }
  if (std::ranges::count(keys, *found) > 1) {
    fail_on(file, "has more than one array named {}.", excerpt(*key));
  }
  return static_cast<std::size_t>(found - keys.begin());
}

const FileFormat& torch_format = all_formats[0];
const FileFormat& npy_format = all_formats[1];
const FileFormat& npz_format = all_formats[2];
const FileFormat& safetensors_format = all_formats[3];

const FileFormat* format_by_name(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return nullptr;
  const std::string extension = to_lower(name.substr(dot));
  for (const FileFormat& format : all_formats) {
    const std::size_t at = format.extensions.find(extension);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = format.extensions.substr(at + extension.size());
    if (rest.empty() || rest.starts_with(' ')) return &format;
  }
  return nullptr;
}

const FileFormat* format_by_content(const Source& source) {
  return format_of_head(head_of(source));
}

const FileFormat* format_of(const Source& source) {
  const FileFormat* named = format_by_name(source.name());
  return named != nullptr && named->is_known_by_name ? named : format_by_content(source);
}

bool is_readable_name(std::string_view name) {
  const FileFormat* format = format_by_name(name);
  return format != nullptr && format->is_known_by_name && format->open != nullptr;
}

void fail_for_content(const Source& source, std::string_view expected) {
  fail_on(source.name(), "is not {}: {}", expected, describe(head_of(source)));
}

std::unique_ptr<Archive> open_archive(const OpenedFile& file) {
  const FileFormat* format = format_of(*file.now);
  if (format == nullptr)
    fail_for_content(*file.now, "an .npy, .npz, safetensors or torch.save file");
  if (format->open == nullptr) {
    fail_on(file.now->name(), "is {}, and is not read.\n{}", format->description, format->advice);
  }
  return format->open(file);
}

void reinterpret(Stored& stored, const DType& stored_as) {
  DType& dtype = stored.layout.type.dtype;
  if (dtype == stored_as) return;
  // PyTorch users get bfloat16 into NumPy through .view(torch.int16) or the like.
  const char letter = info(dtype.scalar()).letter;
  const bool carried_as_integer = (letter == 'i' || letter == 'u') && is_saved_as_void(stored_as);
  if (dtype.itemsize() != stored_as.itemsize() || !(is_void(dtype) || carried_as_integer)) {
    fail_on(stored.source->name(),
            "has dtype {}, so it cannot be stored as {}.\nstored_as names the type of void data of "
            "the same size. To convert values, give a dtype.",
            dtype.name(), stored_as.name());
  }
  dtype = stored_as;
}

}  // namespace shardwise
