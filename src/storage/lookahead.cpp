#include "storage/lookahead.hpp"

#include <algorithm>

namespace shardwise {
namespace {

/// Room for the headers and the padding between two members.
constexpr std::uint64_t member_gap = 4 * KiB;
constexpr std::uint64_t lookahead_growth = 4;

}  // namespace

bool Lookahead::serve(const std::shared_ptr<const Source>& archive, const ByteRequest& request,
                      const Task& task) {
  const std::uint64_t most = archive->latency().read_bytes;
  if (request.out.size() > most / 4) return false;
  const std::lock_guard lock(mutex_);
  if (held_[0].archive != archive) std::swap(held_[0], held_[1]);
  Held& held = held_[0];
  const std::uint64_t end = held.offset + held.bytes.size();
  const bool follows = held.archive == archive && request.offset >= held.offset &&
                       request.offset <= end + member_gap;
  if (!follows || request.past() > end) {
    const std::uint64_t ahead =
        follows ? std::min(2 * most, lookahead_growth * held.bytes.size()) : 0;
    held.archive = nullptr;  // In case the read fails.
    held.offset = request.offset;
    held.bytes.resize(std::max<std::uint64_t>(request.out.size(),
                                              std::min(ahead, archive->size() - held.offset)));
    archive->read_at(held.offset, held.bytes, task.with(nullptr));
    held.archive = archive;
  }
  std::ranges::copy(std::span(held.bytes).subspan(request.offset - held.offset, request.out.size()),
                    request.out.begin());
  return true;
}

}  // namespace shardwise
