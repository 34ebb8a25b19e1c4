// The input as a file from torch.save, as its pickle alone, and as a distributed checkpoint's
// .metadata. Chunks that are joined must each lie where they said.

#include <algorithm>
#include <numeric>
#include <vector>

#include "formats/file_formats.hpp"
#include "formats/torch/checkpoint.hpp"
#include "formats/torch/contents.hpp"
#include "harness.hpp"
#include "shardwise/views.hpp"

namespace shardwise::fuzz {
namespace {

constexpr std::size_t most_tensors = 8;
constexpr std::uint64_t most_elements = 4096;

void check_file(std::string_view input) {
  const auto file = source_of(input);
  const auto archive = unless_refused([&] { return open_torch({file, file}); });
  if (!archive) return;
  for (const Objection& objection : (*archive)->remarks().objections)
    check_message(objection.error.what());
  for (std::size_t i = 0; i < std::min(most_tensors, (*archive)->keys().size()); ++i)
    unless_refused([&] { return read_elements((*archive)->member(i, {})); });
}

void check_pickle(std::string_view input) {
  const auto contents =
      unless_refused([&] { return torch::find_contents(torch::Pickle(std::string(input))); });
  if (!contents) return;
  require(!contents->is_bare || contents->tensors.size() == 1);
  for (const torch::Skipped& skipped : contents->skipped) check_message(skipped.what);
}

/// Each element of the chunk is its own position in the whole tensor.
Array positions_of(const torch::Chunk& chunk, const Shape& whole) {
  const ArraySpec spec{Scalar::uint64, chunk.shape};
  const auto positions = std::make_shared<Shape>(spec.elements());
  for (std::uint64_t i = 0; i < positions->size(); ++i) {
    std::uint64_t rest = i;
    std::uint64_t stride = 1;
    for (std::size_t axis = whole.size(); axis-- > 0; stride *= whole[axis]) {
      (*positions)[i] += (chunk.corner[axis] + rest % chunk.shape[axis]) * stride;
      rest /= chunk.shape[axis];
    }
  }
  return view(positions->data(), spec, positions);
}

void check_chunks(const torch::CheckpointEntry& entry, const ArraySpec& spec) {
  const auto joined = unless_refused([&] {
    return torch::join_chunks(entry,
                              [&](const auto& chunk) { return positions_of(chunk, spec.shape); });
  });
  if (!joined) return;
  std::uint64_t stored = 0;
  for (const torch::Chunk& chunk : entry.chunks)
    stored += ArraySpec{spec.dtype, chunk.shape}.elements();
  require(joined->spec().shape == spec.shape && stored == spec.elements());
  Shape found(stored);
  Shape expected(stored);
  std::iota(expected.begin(), expected.end(), 0);
  joined->read({0, stored}, std::as_writable_bytes(std::span(found)));
  require(found == expected);
}

void check_metadata(std::string_view input) {
  const auto checkpoint =
      unless_refused([&] { return torch::parse_checkpoint(std::string(input)); });
  if (!checkpoint) return;
  for (const std::string& file : checkpoint->files)
    require(!file.starts_with('/') && !file.starts_with("../"));
  for (const torch::CheckpointEntry& entry : checkpoint->entries) {
    const auto& spec = entry.spec;
    if (spec && spec->elements() > 0 && spec->elements() <= most_elements)
      check_chunks(entry, *spec);
  }
}

}  // namespace

void check(std::string_view input) {
  check_file(input);
  check_pickle(input);
  check_metadata(input);
}

}  // namespace shardwise::fuzz
