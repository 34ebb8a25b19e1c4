#include "storage/source.hpp"

#include <new>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace shardwise {

void Source::pack(Packer& /*out*/) const {
  fail_on(name(), "cannot be handed to another process.");
}

void Source::read_at(std::uint64_t offset, std::span<std::byte> out, const Task& task) const {
  const ByteRequest request{offset, out};
  read({&request, 1}, task);
}

std::string Source::read_text(std::uint64_t offset, std::uint64_t length, const Task& task) const {
  if (offset > size() || length > size() - offset) {
    fail_on(name(), "is cut short: it has {} bytes, but {} are needed at offset {}.", size(),
            length, offset);
  }
  std::string text;
  try {
    text.resize(length);
  } catch (const std::bad_alloc&) {
    fail_on(ErrorKind::out_of_memory, name(),
            "needs {} of memory, but the system refuses that much.", format_bytes(length));
  }
  read_at(offset, std::as_writable_bytes(std::span(text)), task);
  return text;
}

}  // namespace shardwise
