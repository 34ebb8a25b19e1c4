#include "format/sniff.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "format/npy.hpp"

namespace shardwise {
namespace {

std::string head_of(const Source& source) {
  return source.read_text(0, std::min<std::uint64_t>(source.size(), 256));
}

FileFormat format_of(std::string_view head) {
  if (head.starts_with(npy_magic)) return FileFormat::npy;
  if (head.starts_with("PK\3\4") || head.starts_with("PK\5\6")) return FileFormat::npz;
  // A length of under 4 GiB, and then JSON.
  if (head.size() > 8 && head.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) {
    return FileFormat::safetensors;
  }
  return FileFormat::unknown;
}

std::string describe(std::string_view head) {
  if (head.empty()) return "it is empty (0 bytes).";
  switch (format_of(head)) {
    case FileFormat::npy:
      return "it is an .npy file.\nGive it that extension.";
    case FileFormat::npz:
      return "it is a zip archive.\nIf it is an .npz file, give it that extension and read "
             "FILE.npz:KEY.";
    case FileFormat::safetensors:
      return "it is a safetensors file.\nGive it that extension and read FILE.safetensors:KEY.";
    case FileFormat::unknown:
      break;
  }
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
    return "it begins with zeros, as after an unfinished copy.";
  }
  return fmt::format("it begins with {}.", excerpt(head.substr(0, 24)));
}

}  // namespace

FileFormat format_by_name(std::string_view name) {
  if (has_extension(name, ".npy")) return FileFormat::npy;
  if (has_extension(name, ".npz")) return FileFormat::npz;
  if (has_extension(name, ".safetensors")) return FileFormat::safetensors;
  return FileFormat::unknown;
}

FileFormat format_by_content(const Source& source) { return format_of(head_of(source)); }

void fail_for_content(const Source& source, std::string_view expected) {
  fail_on(source.name(), "is not {}: {}", expected, describe(head_of(source)));
}

}  // namespace shardwise
