#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "device/driver.hpp"

namespace shardwise::device::opencl {

// clang-format off
#define SHARDWISE_OPENCL_CALLS(X) \
  X(clBuildProgram) X(clCreateBuffer) X(clCreateCommandQueue) \
  X(clCreateContext) X(clCreateKernel) X(clCreateProgramWithSource) \
  X(clEnqueueMapBuffer) X(clEnqueueMigrateMemObjects) X(clEnqueueNDRangeKernel) \
  X(clEnqueueReadBuffer) X(clEnqueueUnmapMemObject) X(clEnqueueWriteBuffer) \
  X(clFinish) X(clFlush) X(clGetContextInfo) \
  X(clGetDeviceIDs) X(clGetDeviceInfo) X(clGetKernelWorkGroupInfo) \
  X(clGetMemObjectInfo) X(clGetPlatformIDs) X(clGetProgramBuildInfo) \
  X(clReleaseCommandQueue) X(clReleaseContext) X(clReleaseEvent) \
  X(clReleaseKernel) X(clReleaseMemObject) X(clReleaseProgram) \
  X(clSetKernelArg) X(clWaitForEvents)
// clang-format on

/// The ICD loader's functions, with the types that the Khronos header gives them.
struct Api {
#define SHARDWISE_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(*-parentheses)
  SHARDWISE_OPENCL_CALLS(SHARDWISE_DECLARE)
#undef SHARDWISE_DECLARE
};

/// Opens the loader on first use, and throws if it is not installed.
const Api& api();

/// "CL_OUT_OF_RESOURCES"
std::string describe(cl_int status);

struct Release {
  void operator()(cl_context handle) const { api().clReleaseContext(handle); }
  void operator()(cl_command_queue handle) const { api().clReleaseCommandQueue(handle); }
  void operator()(cl_mem handle) const { api().clReleaseMemObject(handle); }
  void operator()(cl_program handle) const { api().clReleaseProgram(handle); }
  void operator()(cl_kernel handle) const { api().clReleaseKernel(handle); }
  void operator()(cl_event handle) const { api().clReleaseEvent(handle); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// Zero if the device does not say.
template <class T>
T property(cl_device_id device, cl_device_info name) {
  T value{};
  api().clGetDeviceInfo(device, name, sizeof value, &value, nullptr);
  return value;
}

/// Runs a query for text, `get(size, out, size_out)`, first for its size.
template <class Get>
std::string query_text(const Get& get) {
  std::size_t size = 0;
  if (get(0, nullptr, &size) != CL_SUCCESS) return {};
  std::string text(size, '\0');
  get(size, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

/// What the runtime says of a device: who it is as seen through `backend`.
Owner identify(Backend backend, cl_device_id device);
std::unique_ptr<Driver> open_driver(Backend backend, const DeviceInfo& info, cl_device_id device);

}  // namespace shardwise::device::opencl
