#include "fake_gpu.hpp"

#include <elf.h>
#include <unistd.h>
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace shardwise::fake {
namespace {

using namespace device::gpu;

constexpr Status unknown_error = 999;
/// Ranges are reported in pieces of this size, as they are for PyTorch's expandable segments.
constexpr std::size_t segment = std::size_t{2} << 20;

struct Block {
  Place place;
  std::size_t size;
};

struct Stream {
  int device;
  std::vector<std::function<Status()>> work{};
};

struct Module {
  int device;
  std::string text;
};

struct Program {
  std::string text;
  bool is_virtual = false;
};

struct State {
  std::mutex mutex;
  bool is_started = false;
  long long copies = 0;
  std::map<const char*, Block, std::greater<>> blocks;
  std::list<Stream> streams;
};

State& state() {
  static auto* const one = new State;
  return *one;
}

int count() { return static_cast<int>(setting("FAKE_GPU_DEVICES", 1)); }
std::size_t capacity() { return setting("FAKE_GPU_MEMORY", 1'000'000'000); }

/// Begins every call that needs a current device.
std::unique_lock<std::mutex> enter() {
  std::unique_lock lock(state().mutex);
  require(state().is_started, "the runtime is initialised first");
  require(current_device() >= 0, "a context is current");
  return lock;
}

const std::pair<const char* const, Block>* find_block(const void* pointer, std::size_t size) {
  const char* start = static_cast<const char*>(pointer);
  const auto found = state().blocks.lower_bound(start);
  if (found == state().blocks.end() || start + size > found->first + found->second.size)
    return nullptr;
  return &*found;
}

void require_inside(const void* pointer, std::size_t size, bool is_pinned) {
  const auto* block = find_block(pointer, size);
  require(block != nullptr && block->second.place.is_pinned == is_pinned,
          is_pinned ? "host memory is pinned until its copy is over"
                    : "work stays inside device memory that has not been freed");
  require(is_pinned || block->second.place.device == current_device(),
          "memory is the current device's");
}

Stream& stream_of(void* handle) {
  const auto found =
      std::ranges::find_if(state().streams, [&](const Stream& one) { return &one == handle; });
  require(found != state().streams.end() && found->device == current_device(),
          "a stream is the current device's");
  return *found;
}

Status drain(Stream& stream) {
  Status status = success;
  for (const auto& work : std::exchange(stream.work, {})) status = std::max(status, work());
  return status;
}

std::size_t room() {
  std::size_t left = capacity();
  for (const auto& [start, block] : state().blocks) {
    if (!block.place.is_pinned && block.place.device == current_device()) left -= block.size;
  }
  return left;
}

Status add_block(void** pointer, std::size_t size, bool is_pinned) {
  require(size > 0, "an allocation is not empty");
  if (!is_pinned && size > room()) return out_of_memory;
  *pointer = std::aligned_alloc(256, (size / 256 + 1) * 256);
  std::memset(*pointer, 0xCD, size);
  state().blocks[static_cast<char*>(*pointer)] = {{current_device(), is_pinned}, size};
  return success;
}

Status remove_block(void* pointer, bool is_pinned) {
  require_inside(pointer, 1, is_pinned);
  require(state().blocks.erase(static_cast<char*>(pointer)) == 1, "memory is freed by its start");
  std::free(pointer);
  return success;
}

Status queue_copy(void* to, const void* from, std::size_t size, void* stream, bool is_upload) {
  const auto lock = enter();
  const long long number = ++state().copies;
  if (number == setting("FAKE_GPU_REFUSE_COPY", 0)) return unknown_error;
  stream_of(stream).work.emplace_back([=] {
    require_inside(from, size, is_upload);
    require_inside(to, size, !is_upload);
    if (number == setting("FAKE_GPU_FAIL_COPY", 0)) return unknown_error;
    if (number != setting("FAKE_GPU_DROP_COPY", 0)) std::memcpy(to, from, size);
    return success;
  });
  return success;
}

template <class T>
Status give(T* out, std::type_identity_t<T> value) {
  *out = value;
  return success;
}

}  // namespace

long long setting(const char* name, long long fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::atoll(value) : fallback;
}

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "fake GPU: a rule was broken: %s\n", rule);
  std::abort();
}

std::optional<Place> find_place(const void* pointer) {
  const auto lock = enter();
  const auto* block = find_block(pointer, 1);
  return block != nullptr ? std::optional(block->second.place) : std::nullopt;
}

Status initialize(unsigned flags) {
  require(flags == 0, "initialising takes no flags");
  const auto status =
      static_cast<Status>(setting("FAKE_GPU_START_STATUS", count() == 0 ? no_device : success));
  state().is_started = status == success;
  return status;
}

Status get_version(int* out) {
  return give(out, static_cast<int>(setting("FAKE_GPU_VERSION", version())));
}
Status count_devices(int* out) { return give(out, count()); }
Status get_device(int* out, int index) {
  return index < count() ? give(out, index) : invalid_value;
}
Status get_total_memory(std::size_t* out, int /*device*/) { return give(out, capacity()); }

Status get_current_device(int* out) {
  constexpr Status invalid_context = 201;
  return current_device() < 0 ? invalid_context : give(out, current_device());
}

Status get_name(char* out, int size, int device) {
  std::snprintf(out, size, "Fake GPU %d", device);
  return success;
}

Status get_free_memory(std::size_t* free, std::size_t* total) {
  const auto lock = enter();
  *total = capacity();
  return give(free, room());
}

Status allocate(void** out, std::size_t size) {
  const auto lock = enter();
  return add_block(out, size, false);
}

Status allocate_pinned(void** out, std::size_t size, unsigned /*flags*/) {
  const auto lock = enter();
  return add_block(out, size, true);
}

Status deallocate(void* pointer) {
  require(setting("FAKE_GPU_CAPTURING", 0) == 0, "nothing is freed during a capture");
  if (const auto socket = static_cast<int>(setting("FAKE_GPU_FREE_SOCKET", -1)); socket != -1) {
    char byte = 0;
    require(::write(socket, &byte, 1) == 1 && ::read(socket, &byte, 1) == 1, "the test answers");
  }
  const auto lock = enter();
  return remove_block(pointer, false);
}

Status deallocate_pinned(void* pointer) {
  const auto lock = enter();
  return remove_block(pointer, true);
}

Status get_range(void** base, std::size_t* size, void* pointer) {
  const auto lock = enter();
  const auto* block = find_block(pointer, 1);
  if (block == nullptr) return invalid_value;
  const std::size_t offset = static_cast<char*>(pointer) - block->first;
  *base = static_cast<char*>(pointer) - offset % segment;
  return give(size, std::min(segment, block->second.size - offset / segment * segment));
}

Status create_stream(void** out, unsigned flags) {
  const auto lock = enter();
  require(flags == non_blocking_stream, "a stream is non-blocking");
  return give(out, &state().streams.emplace_back(Stream{current_device()}));
}

Status destroy_stream(void* stream) {
  const auto lock = enter();
  require(stream_of(stream).work.empty(), "a stream is drained before it is destroyed");
  state().streams.remove_if([&](const Stream& one) { return &one == stream; });
  return success;
}

Status wait_for_stream(void* stream) {
  const auto lock = enter();
  return drain(stream_of(stream));
}

Status wait_for_device() {
  require(setting("FAKE_GPU_CAPTURING", 0) == 0, "the device is not waited for during a capture");
  const auto lock = enter();
  Status status = success;
  for (Stream& stream : state().streams) {
    if (stream.device == current_device()) status = std::max(status, drain(stream));
  }
  return status;
}

Status upload(void* to, const void* from, std::size_t size, void* stream) {
  return queue_copy(to, from, size, stream, true);
}
Status download(void* to, void* from, std::size_t size, void* stream) {
  return queue_copy(to, from, size, stream, false);
}

Status load_module(void** out, const void* code) {
  const auto lock = enter();
  std::string text = static_cast<const char*>(code);
  if (text.starts_with(ELFMAG)) {  // A real compiler made it.
    text.assign(static_cast<const char*>(code), static_cast<const Elf64_Ehdr*>(code)->e_shoff);
  }
  return give(out, new Module{current_device(), std::move(text)});
}

Status unload_module(void* module) {
  const auto lock = enter();
  delete static_cast<Module*>(module);
  return success;
}

Status get_function(void** out, void* module, const char* name) {
  const auto lock = enter();
  const bool is_probe = std::string_view(name) == "twice_plus_one";
  if (!is_probe || static_cast<Module*>(module)->text.find(name) == std::string::npos)
    return unknown_error;
  return give(out, module);
}

Status get_function_attribute(int* out, int attribute, void* /*function*/) {
  const auto lock = enter();
  return attribute == largest_group_attribute ? give(out, 128) : invalid_value;
}

Status launch(void* function, unsigned groups, unsigned groups_y, unsigned groups_z, unsigned size,
              unsigned size_y, unsigned size_z, unsigned shared, void* stream, void** arguments,
              void** extra) {
  const auto lock = enter();
  require(static_cast<Module*>(function)->device == current_device(),
          "a kernel is the current device's");
  require(
      groups_y * groups_z * size_y * size_z == 1 && size <= 128 && shared == 0 && extra == nullptr,
      "a grid has one axis, and groups that the kernel allows");
  const auto* x = *static_cast<const float**>(arguments[0]);
  auto* y = *static_cast<float**>(arguments[1]);
  const std::size_t n = std::min(*static_cast<unsigned*>(arguments[2]), groups * size);
  stream_of(stream).work.emplace_back([=] {
    require_inside(x, n * sizeof(float), false);
    require_inside(y, n * sizeof(float), false);
    std::transform(x, x + n, y, [](float value) { return 2 * value + 1; });
    return success;
  });
  return success;
}

// The compiler's output is its input.

Status create_program(void** out, const char* text, const char* /*name*/, int /*headers*/,
                      const char* const* /*texts*/, const char* const* /*names*/) {
  return give(out, new Program{text});
}

Status destroy_program(void** program) {
  delete static_cast<Program*>(*program);
  return success;
}

Status compile_program(void* program, int size, const char* const* options) {
  const std::vector<std::string_view> all(options, options + size);
  const auto has = [&](std::string_view option) { return std::ranges::count(all, option) == 1; };
  const bool is_later = setting("FAKE_GPU_ARCHITECTURE", 90) > 90;
  const bool suits_cuda =
      has(is_later ? "--gpu-architecture=compute_90" : "--gpu-architecture=sm_90") &&
      has("--fmad=false");
  const bool suits_hip = has("--gpu-architecture=gfx90a:xnack-") && has("-ffp-contract=off");
  require(suits_cuda || suits_hip, "the architecture suits the device, and contraction is off");
  static_cast<Program*>(program)->is_virtual = suits_cuda && is_later;
  return success;
}

Status get_text_size(void* program, std::size_t* size) {
  return give(size, static_cast<Program*>(program)->text.size() + 1);
}

Status get_text(void* program, char* text) {
  const std::string& source = static_cast<Program*>(program)->text;
  std::memcpy(text, source.c_str(), source.size() + 1);
  return success;
}

Status get_log_size(void* /*program*/, std::size_t* size) { return give(size, 1); }
Status get_log(void* /*program*/, char* log) { return give(log, '\0'); }
Status get_code_size(void* program, std::size_t* size) {
  return static_cast<Program*>(program)->is_virtual ? give(size, 0) : get_text_size(program, size);
}
Status get_code(void* program, char* code) { return get_text(program, code); }

}  // namespace shardwise::fake
