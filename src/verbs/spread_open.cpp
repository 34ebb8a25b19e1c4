#include <fmt/chrono.h>

#include <algorithm>

#include "array/packed.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "ranks/collective.hpp"
#include "storage/remote/store.hpp"
#include "verbs/spread.hpp"

namespace shardwise {
namespace {

/// The file or the folder that a source is, or within which its pattern matches.
std::string anchor_of(const std::string& source) {
  std::string path = resolve(source).path;
  while (!os::status(path)) path = os::parent(path);
  return path;
}

std::string describe(const std::string& path, const os::Status& status) {
  const std::time_t seconds = status.identity.modified_seconds;
  return fmt::format("{}: {} bytes, written {:%F %T}.{:09} UTC", os::file_name(path),
                     status.identity.size, fmt::gmtime(seconds),
                     status.identity.modified_nanoseconds);
}

/// A line for each name in a folder, and enough of its last file to tell two copies apart.
std::string contents_of(const std::string& path) {
  const os::Status status = os::File::open(path).status();
  if (status.type != os::FileType::folder) return describe(path, status);
  std::vector<std::string> names = os::list_files(path);
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  std::ranges::sort(names);
  std::string text = format_count(names.size(), "file");
  for (const std::string& name : names) text.append("\n").append(name);
  if (names.empty()) return text;
  const std::string last = os::join(path, names.back());
  const auto sample = os::status(last);
  return sample ? text + "\n" + describe(last, *sample) : text;
}

bool require_same_view(const std::string& source, const Ranks& ranks) {
  const bool is_local = !is_address(source);
  const bool is_relative = is_local && !source.starts_with('/');
  // A hash, since an address may hold a secret.
  ranks::require_same(ranks, "sources",
                      is_relative ? os::join(os::current_folder(), source)
                      : is_local  ? source
                                  : fmt::format("{} #{:x}", remote::shown(source),
                                                std::hash<std::string>()(source)));
  if (!is_local) return false;

  // On a shared file system all see one inode, and nobody need list a million files to be sure.
  // Opening it makes NFS ask the server.
  const std::string anchor = anchor_of(source);
  const std::string identity = Packer().put(os::File::open(anchor).status().identity).take();
  const bool is_doubtful = ranks::broadcast(ranks, identity) != identity;
  const auto doubts = ranks::gather(ranks, is_doubtful ? "?" : "");
  const bool any_doubt = std::ranges::find(doubts, "?") != doubts.end();
  const std::string roots = ranks::broadcast(ranks, any_doubt ? contents_of(anchor) : "");
  if (is_doubtful) {
    ranks::require_equal(ranks, fmt::format("folders at {}", printable(anchor)), roots,
                         contents_of(anchor));
  }
  return !any_doubt;
}

std::string pack_locations(std::span<const Location> files) {
  Packer out;
  out.put(true);
  for (const Location& file : files) out.put(file.kind, file.path, file.key);
  return out.take();
}

/// A bad header is sent as an answer, not thrown: a writer may have got in, and the root then tries
/// again.
std::string answer_with_headers(std::string_view request, const OpenOptions& options) {
  Unpacker in(request);
  std::ignore = in.get<bool>();
  std::vector<Location> files;
  while (!in.at_end()) {
    Location& file = files.emplace_back();
    in.get_into(file.kind, file.path, file.key);
  }
  try {
    Packer out;
    out.put(true);
    std::vector<Header> headers;
    os::as_task(options.execution, "opening", [&](const Task& task) {
      headers = read_headers(Places(task, options.mmap), files, options);
    });
    for (const Header& header : headers) {
      pack_stored(out, header.stored);
      out.put(header.spare_bytes, header.digest, header.left_out.size());
      for (const auto& [name, reason] : header.left_out) out.put(name, reason);
    }
    return out.take();
  } catch (const Error& error) {
    return Packer().put(false, ranks::pack_error(error)).take();
  }
}

std::vector<Header> ask_for_headers(std::span<const Location> files, const OpenOptions& options,
                                    const Ranks& ranks) {
  const std::string request = ranks::scatter(ranks, [&](unsigned rank) {
    const RowRange share = ranks::share_of(files.size(), rank, ranks.size());
    return pack_locations(files.subspan(share.begin, share.size()));
  });
  std::vector<Header> headers;
  headers.reserve(files.size());
  unsigned rank = 0;
  for (const std::string& answer : ranks::gather(ranks, answer_with_headers(request, options))) {
    Unpacker in(answer);
    if (!in.get<bool>()) {
      throw ranks::unpack_error(in.get<std::string_view>(), rank, ranks.size());
    }
    while (!in.at_end()) {
      Header& header = headers.emplace_back(Header{unpack_stored(in)});
      in.get_into(header.spare_bytes, header.digest);
      header.left_out.resize(in.get<std::size_t>());
      for (auto& [name, reason] : header.left_out) in.get_into(name, reason);
    }
    ++rank;
  }
  return headers;
}

}  // namespace

bool require_same_view(const std::vector<std::string>& sources, const Ranks& ranks) {
  if (ranks.size() == 1) return true;
  ranks::require_same(ranks, "sources", format_count(sources.size(), "source"));
  // A long list is of files, each of which is checked when it is read.
  constexpr std::size_t most_checked = 4;
  std::size_t rest = 0;
  bool is_shared = true;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (i < most_checked ? !require_same_view(sources[i], ranks) : is_address(sources[i])) {
      is_shared = false;
    }
    rest = 31 * rest + std::hash<std::string>()(sources[i]);
  }
  if (sources.size() > most_checked) {
    ranks::require_same(ranks, "sources", fmt::format("a list that hashes to {:x}", rest));
  }
  return is_shared;
}

std::optional<Dataset> open_on_root(const std::vector<std::string>& sources,
                                    const OpenOptions& options, Purpose purpose,
                                    const Ranks& ranks) {
  if (ranks.size() == 1) return open_dataset(sources, options, purpose);
  const bool is_shared = require_same_view(sources, ranks);
  const auto name_of = [](const std::optional<DType>& type) {
    return type ? type->name() : "none";
  };
  ranks::require_same(
      ranks, "options",
      fmt::format("dtype {}, stored_as {}, allow_gaps {}, verify {}, allow_overflow {}",
                  name_of(options.dtype), name_of(options.stored_as), options.allow_gaps,
                  options.verify, options.allow_overflow));
  ranks::require_same(
      ranks, "options",
      fmt::format("axis {}, stack {}, select {}, raw {}, row_shape {}, offset {}",
                  options.axis.value_or(0), options.stack, options.select.value_or("none"),
                  options.raw.value_or("none"), format_shape(options.row_shape.value_or(Shape())),
                  options.offset ? std::to_string(*options.offset) : "none"));
  if (!ranks::is_root(ranks)) {
    for (std::string request; !(request = ranks::scatter(ranks, {})).empty();) {
      ranks::gather(ranks, answer_with_headers(request, options));
    }
    return std::nullopt;
  }
  if (is_shared)
    purpose.reader = [&](auto files) { return ask_for_headers(files, options, ranks); };
  Dataset dataset = open_dataset(sources, options, purpose);
  ranks::scatter(ranks, [](unsigned /*rank*/) { return ""; });
  return dataset;
}

}  // namespace shardwise
