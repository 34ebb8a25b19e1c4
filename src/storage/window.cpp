#include "storage/window.hpp"

#include <vector>

#include "base/packing.hpp"

namespace shardwise {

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

void Window::read(std::span<const ByteRequest> requests, const Task& task) const {
  std::vector<ByteRequest> moved(requests.begin(), requests.end());
  for (ByteRequest& request : moved) request.offset += offset_;
  whole_->read(moved, task);
}

}  // namespace shardwise
