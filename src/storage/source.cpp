#include "storage/source.hpp"

#include <new>
#include <vector>

#include "base/fail.hpp"
#include "base/packing.hpp"
#include "base/text.hpp"
#include "storage/lookahead.hpp"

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

Window::Window(std::shared_ptr<const Source> whole, std::string name, std::uint64_t offset,
               std::uint64_t size)
    : whole_(std::move(whole)), name_(std::move(name)), offset_(offset), size_(size) {
  if (offset > whole_->size() || size > whole_->size() - offset) {
    fail_on(name_, "is cut short: it needs {} bytes in all, but the file has {}.", offset + size,
            whole_->size());
  }
}

void Window::pack(Packer& out) const {
  whole_->pack(out.put(SourceTag::window));
  out.put(name_, offset_, size_);
}

std::shared_ptr<const Source> Window::unchecked() const {
  auto plain = whole_->unchecked();
  return plain ? std::make_shared<Window>(std::move(plain), name_, offset_, size_) : nullptr;
}

void Window::read(std::span<const ByteRequest> requests, const Task& task) const {
  // The archive is the outermost source: a window on a window passes the read on.
  if (requests.size() == 1 && task.lookahead() != nullptr &&
      dynamic_cast<const Window*>(whole_.get()) == nullptr &&
      task.lookahead()->serve(whole_, {offset_ + requests[0].offset, requests[0].out}, task)) {
    return;
  }
  std::vector<ByteRequest> moved(requests.begin(), requests.end());
  for (ByteRequest& request : moved) request.offset += offset_;
  whole_->read(moved, task);
}

void Window::announce(std::span<const ByteRange> ranges) const {
  std::vector<ByteRange> moved(ranges.begin(), ranges.end());
  for (ByteRange& range : moved) range = {range.begin + offset_, range.end + offset_};
  whole_->announce(moved);
}

const std::byte* Window::mapped() const {
  const std::byte* start = whole_->mapped();
  return start == nullptr ? nullptr : start + offset_;
}

}  // namespace shardwise
