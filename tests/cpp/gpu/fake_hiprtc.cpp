// The fake as hipRTC, which has been a library of its own since ROCm 6.

#include "fake_gpu.hpp"

namespace shardwise::fake {

int current_device() { return -1; }
int version() { return 0; }
Status note(Status status) { return status; }

}  // namespace shardwise::fake

SHARDWISE_GPU_COMPILER_CALLS(FAKE_EXPORT_HIP)
