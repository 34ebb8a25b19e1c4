#include "ranks/collective.hpp"

#include <unistd.h>

#include <algorithm>
#include <new>

#include "base/packing.hpp"
#include "base/text.hpp"
#include "ranks/ranks_impl.hpp"

namespace shardwise::ranks {
namespace {

/// Answers a roll call, and notes the error of the lowest rank that has one.
void answer(Ranks::Impl& group, const Error* own) {
  Transport& transport = *group.transport;
  const unsigned failed = transport.least(own != nullptr ? transport.rank() : transport.size());
  if (failed == transport.size()) return;
  std::string message = own != nullptr ? pack_error(*own) : "";
  transport.broadcast(message, failed);
  group.failure = unpack_error(message, failed, transport.size());
}

Transport& call_roll(Ranks::Impl& group) {
  if (!group.failure) answer(group, nullptr);
  if (group.failure) throw Error(*group.failure);
  return *group.transport;
}

Error as_error(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorKind::out_of_memory, "out of memory."};
  } catch (const std::exception& error) {
    return {ErrorKind::io, error.what()};
  } catch (...) {
    return {ErrorKind::io, "interrupted."};
  }
}

}  // namespace

void together(const Ranks& ranks, const std::function<void()>& work) {
  Ranks::Impl* group = ranks.impl();
  if (group != nullptr && group->owner != ::getpid()) {
    fail("ranks cannot be used after a fork.");
  }
  if (group == nullptr || group->is_together) {
    work();
    return;
  }
  group->is_together = true;
  std::exception_ptr thrown;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  const auto own = thrown ? std::optional(as_error(thrown)) : std::nullopt;
  if (!group->failure) answer(*group, own ? &*own : nullptr);
  group->is_together = false;
  const auto failure = std::exchange(group->failure, std::nullopt);
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The agreed error takes its place. Any other kind, such as a cancellation, goes on as it is.
  }
  if (failure) throw Error(*failure);
}

std::string broadcast(const Ranks& ranks, std::string message) {
  if (ranks.impl() != nullptr) call_roll(*ranks.impl()).broadcast(message, 0);
  return message;
}

std::vector<std::string> gather(const Ranks& ranks, std::string message) {
  if (ranks.impl() != nullptr) call_roll(*ranks.impl());
  if (!is_root(ranks)) {
    ranks.impl()->transport->send(message, 0);
    return {};
  }
  std::vector<std::string> messages;
  messages.push_back(std::move(message));
  for (unsigned rank = 1; rank < ranks.size(); ++rank) {
    messages.push_back(ranks.impl()->transport->receive(rank));
  }
  return messages;
}

std::string scatter(const Ranks& ranks, const std::function<std::string(unsigned)>& message_for) {
  // Before the roll call, since wording a message may fail.
  std::vector<std::string> messages;
  for (unsigned rank = 0; is_root(ranks) && rank < ranks.size(); ++rank) {
    messages.push_back(message_for(rank));
  }
  if (ranks.impl() != nullptr) call_roll(*ranks.impl());
  if (!is_root(ranks)) return ranks.impl()->transport->receive(0);
  for (unsigned rank = 1; rank < ranks.size(); ++rank) {
    ranks.impl()->transport->send(messages[rank], rank);
  }
  return std::move(messages.front());
}

void require_same(const Ranks& ranks, std::string_view what, const std::string& text) {
  require_equal(ranks, what, broadcast(ranks, text), text);
}

void require_equal(const Ranks& ranks, std::string_view what, const std::string& roots,
                   const std::string& own) {
  if (roots == own) return;
  // The line that differs, or if that is long, from a little before the difference.
  const auto same = static_cast<std::size_t>(std::ranges::mismatch(own, roots).in1 - own.begin());
  const std::size_t line = std::string_view(own).substr(0, same).rfind('\n') + 1;
  const std::size_t from = same - line < 70 ? line : same - 30;
  const auto part_of = [&](const std::string& text) {
    return excerpt(text.substr(from, text.find('\n', from) - from));
  };
  fail("the ranks see different {}: rank 0 has {}, but rank {} has {}.", what, part_of(roots),
       ranks.rank(), part_of(own));
}

std::string pack_error(const Error& error) {
  return Packer()
      .put(error.kind(), std::string_view(error.what()), error.object(), error.error_number())
      .take();
}

Error unpack_error(std::string_view packed, unsigned rank, unsigned size) {
  constexpr std::string_view mark = "\n(on rank ";
  Unpacker in(packed);
  const auto kind = in.get<ErrorKind>();
  auto text = in.get<std::string>();
  if (size > 1 && text.find(mark) == std::string::npos) {
    text += fmt::format("{}{} of {})", mark, rank, size);
  }
  return {kind, text, in.get<std::string>(), in.get<int>()};
}

Execution divided(const Ranks& ranks, Execution execution) {
  if (execution.threads == 0 && ranks.size() > 1) execution.threads = ranks.threads();
  return execution;
}

RowRange share_of(std::uint64_t count, unsigned rank, unsigned size) {
  const auto start_of = [&](std::uint64_t i) {
    return count / size * i + std::min(i, count % size);
  };
  return {start_of(rank), start_of(rank + 1)};
}

}  // namespace shardwise::ranks
