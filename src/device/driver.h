#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

// The part of the CUDA driver API that tpcheck uses. It is loaded at run time, so tpcheck starts without a driver.
namespace tpcheck::driver {

// Handles.
using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;

// CUresult
enum class Status : int {
  Success = 0,
  IllegalAddress = 700,
  LaunchOutOfResources = 701,
  Assert = 710,
  HardwareStackError = 714,
  IllegalInstruction = 715,
  MisalignedAddress = 716,
  InvalidAddressSpace = 717,
  InvalidPc = 718,
  LaunchFailed = 719,
};

// CUdevice_attribute
enum class DeviceAttribute : int { CapabilityMajor = 75, CapabilityMinor = 76, MaxSharedBytesOptIn = 97 };
// CUfunction_attribute
enum class FunctionAttribute : int { MaxDynamicSharedBytes = 8, AllowsLargeClusters = 14 };

// CUlaunchAttribute
struct LaunchAttribute {
  enum class Id : int { Cooperative = 2, Cluster = 4 } id;
  alignas(8) std::array<unsigned, 3> value{};
  std::array<char, 52> padding{};
};

// CUlaunchConfig
struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  void* stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status(status) {}
  Status status;
};

// The loaded library. It stays loaded: the driver has threads of its own.
class Library {
 public:
  // Throws Unsupported where it is missing.
  explicit Library(const std::string& name);

  void* symbol(const char* name) const;
  // Throws Error unless `status` is Success.
  void check(Status status, const char* function) const;

 private:
  void* handle_;
};

template <class... Parameters>
class EntryPoint {
 public:
  EntryPoint(const Library& library, const char* name)
      : library_(library), name_(name), function_(reinterpret_cast<Status (*)(Parameters...)>(library.symbol(name))) {}

  void operator()(Parameters... arguments) const { library_.check(function_(arguments...), name_); }
  // For cleaning up, when nothing can be done about a failure.
  void unchecked(Parameters... arguments) const { function_(arguments...); }

 private:
  Library library_;
  const char* name_;
  Status (*function_)(Parameters...);
};

struct Api {
  Library library;
  EntryPoint<unsigned> init{library, "cuInit"};
  EntryPoint<int*, int> get_device{library, "cuDeviceGet"};
  EntryPoint<int*, DeviceAttribute, int> get_attribute{library, "cuDeviceGetAttribute"};
  EntryPoint<Context*, int> retain_context{library, "cuDevicePrimaryCtxRetain"};
  EntryPoint<int> release_context{library, "cuDevicePrimaryCtxRelease_v2"};
  EntryPoint<Context> set_context{library, "cuCtxSetCurrent"};
  EntryPoint<> synchronize{library, "cuCtxSynchronize"};
  EntryPoint<Module*, const void*> load_module{library, "cuModuleLoadData"};
  EntryPoint<Module> unload_module{library, "cuModuleUnload"};
  EntryPoint<Function*, Module, const char*> get_function{library, "cuModuleGetFunction"};
  EntryPoint<Function, FunctionAttribute, int> set_attribute{library, "cuFuncSetAttribute"};
  EntryPoint<uint64_t*, size_t> allocate{library, "cuMemAlloc_v2"};
  EntryPoint<uint64_t> free{library, "cuMemFree_v2"};
  EntryPoint<uint64_t, unsigned char, size_t> fill{library, "cuMemsetD8_v2"};
  EntryPoint<uint64_t, const void*, size_t> upload{library, "cuMemcpyHtoD_v2"};
  EntryPoint<void*, uint64_t, size_t> download{library, "cuMemcpyDtoH_v2"};
  // After the function come its arguments, and extra options.
  EntryPoint<const LaunchConfig*, Function, void**, void**> launch{library, "cuLaunchKernelEx"};
  // The map, its element type, rank, address, sizes, strides, box and steps, and its interleave, swizzle, promotion to
  // the L2 cache and fill.
  EntryPoint<void*, int, uint32_t, uint64_t, const uint64_t*, const uint64_t*, const uint32_t*, const uint32_t*, int,
             int, int, int>
      encode_tensor_map{library, "cuTensorMapEncodeTiled"};
};

}  // namespace tpcheck::driver
