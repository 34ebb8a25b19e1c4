// A corpus shard: its files in the order of `shard_files`, with a separator between them. If no
// damage is found, every row must lie in the payload, and be read.

#include "shardwise/corpus.hpp"

#include <filesystem>

#include "base/os/path.hpp"
#include "formats/corpus/stored_shard.hpp"
#include "harness.hpp"

namespace shardwise::fuzz {
namespace {

constexpr std::string_view separator = "\n=====\n";

struct Scratch {
  ~Scratch() { std::filesystem::remove_all(folder); }
  std::string folder = os::make_unique_folder(std::filesystem::temp_directory_path() / "fuzz-");
};

/// An empty part leaves its file out.
void write_shard(const std::string& folder, std::string_view rest) {
  for (const std::string_view name : corpus::shard_files) {
    const std::string_view content = rest.substr(0, rest.find(separator));
    rest.remove_prefix(std::min(rest.size(), content.size() + separator.size()));
    os::remove_file(os::join(folder, name));
    if (!content.empty()) os::write_new_file(os::join(folder, name), content);
  }
}

}  // namespace

void check(std::string_view input) {
  static const Scratch scratch;
  write_shard(scratch.folder, input);
  const auto shard = unless_refused([&] { return corpus::inspect_shard(scratch.folder); });
  if (!shard || !shard->damage.empty()) return;

  std::vector<corpus::Window> windows;
  windows.reserve(shard->rows());
  std::size_t values = 0;
  for (std::uint64_t row = 0; row < shard->rows(); ++row) {
    const auto length = static_cast<std::uint64_t>(shard->lengths.at(row));
    require(shard->offsets.at(row) + 2 * length <= shard->payload->size());
    windows.push_back({row, 0, length});
    values += length;
  }
  require(2 * values <= shard->payload->size());
  read_elements(corpus::stored_payload(*shard));

  const auto opened = unless_refused([&] { return corpus::Corpus({scratch.folder}); });
  if (!opened) return;
  std::vector<float> out(values);
  try {
    opened->read(windows, out, {1});
  } catch (const Error& error) {
    require(error.kind() == ErrorKind::damaged && shard->payload_digest);
  }
  if (windows.empty()) return;
  unless_refused([&] { return opened->family(0) + opened->formula(windows.size() - 1); });
}

}  // namespace shardwise::fuzz
