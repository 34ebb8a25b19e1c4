#pragma once

#include <optional>

#include "device/gpu_api.hpp"

// A GPU runtime that is stricter than a real one: it aborts when a rule is broken, and does nothing
// that was queued until it is waited for. Device memory is host memory, and only the probe's kernel
// runs. These variables set it up:
//
//   FAKE_GPU_DEVICES        how many there are (1)
//   FAKE_GPU_MEMORY         the bytes of each (10^9)
//   FAKE_GPU_VERSION        as the runtime numbers it
//   FAKE_GPU_ARCHITECTURE   CUDA's compute capability (90)
//   FAKE_GPU_START_STATUS   what initialising returns
//   FAKE_GPU_REFUSE_COPY    the copy, counted from 1, that cannot be queued
//   FAKE_GPU_FAIL_COPY      the copy that fails when it is waited for
//   FAKE_GPU_DROP_COPY      the copy that does nothing, and reports success
//   FAKE_GPU_CAPTURING      1 during a graph's capture, which forbids freeing and waiting
//   FAKE_GPU_FREE_SOCKET    a descriptor to which freeing sends a byte, and then waits for one

namespace shardwise::fake {

using device::gpu::Status;

inline constexpr int multiprocessors = 132;

long long setting(const char* name, long long fallback);
void require(bool holds, const char* rule);

struct Place {
  int device;
  bool is_pinned;
};
std::optional<Place> find_place(const void* pointer);

// Each vendor's file defines these.
int current_device();
int version();
/// Every status passes through here.
Status note(Status status);

#define FAKE_DECLARE(name, cuda, hip, ...) Status name(__VA_ARGS__);
SHARDWISE_GPU_CALLS(FAKE_DECLARE)
SHARDWISE_GPU_COMPILER_CALLS(FAKE_DECLARE)

Status get_text_size(void* program, std::size_t* size);
Status get_text(void* program, char* text);

template <auto function, class... Args>
Status forward(Args... args) {
  return note(function(args...));
}

}  // namespace shardwise::fake

// An indirect function gives a C name to any function, without spelling out its parameters again.
#define FAKE_EXPORT(name, symbol, ...)                      \
  extern "C" auto resolve_##name()->int (*)(__VA_ARGS__) {  \
    return shardwise::fake::forward<shardwise::fake::name>; \
  }                                                         \
  extern "C" [[gnu::visibility("default"), gnu::ifunc("resolve_" #name)]] int symbol(__VA_ARGS__);
#define FAKE_EXPORT_CUDA(name, cuda, hip, ...) FAKE_EXPORT(name, cuda, __VA_ARGS__)
#define FAKE_EXPORT_HIP(name, cuda, hip, ...) FAKE_EXPORT(name, hip, __VA_ARGS__)
