// A CUDA driver that runs kernels on the CPU executor. It is compiled against the real cuda.h, so the names, types
// and constants that tpcheck declares for itself are tested against NVIDIA's.
#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>

#include "ptx/executor.h"

namespace ptx = tpcheck::ptx;

struct CUfunc_st {
  const ptx::Module* module;
  const ptx::KernelSignature* signature;
  unsigned shared_limit = 48 << 10;
};

struct CUmod_st {
  explicit CUmod_st(const char* text) : module(text, "mock") {}
  ptx::Module module;
  std::map<std::string, CUfunc_st> functions;
};

struct CUctx_st {
  ptx::Machine machine{ptx::Architecture::Sm90, 0};
  CUresult fault = CUDA_SUCCESS;  // As on a device, it fails every later call.
  int references = 0;
};

namespace {

std::optional<CUctx_st> primary;
thread_local CUcontext current = nullptr;
int held = 0;  // Allocations and modules.

// The tests choose the device. 0 is none.
int capability() {
  const char* value = std::getenv("MOCK_CUDA_CAPABILITY");
  return value == nullptr ? 90 : std::stoi(value);
}

template <class Work>
CUresult in_context(Work work) {
  if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (current->fault != CUDA_SUCCESS) return current->fault;
  work();
  return CUDA_SUCCESS;
}

std::byte* memory(CUdeviceptr buffer) { return const_cast<std::byte*>(current->machine.contents(buffer).data()); }

CUresult status_of(tpcheck::FindingKind kind) {
  if (kind == tpcheck::FindingKind::OutOfBounds) return CUDA_ERROR_ILLEGAL_ADDRESS;
  return kind == tpcheck::FindingKind::Misaligned ? CUDA_ERROR_MISALIGNED_ADDRESS : CUDA_ERROR_LAUNCH_FAILED;
}

}  // namespace

extern "C" int mock_resources_held() { return held; }

CUresult cuInit(unsigned /*Flags*/) { return capability() == 0 ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }

CUresult cuGetErrorString(CUresult error, const char** pStr) {
  *pStr = error == CUDA_ERROR_NO_DEVICE ? "no device is detected" : "the mock failed";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice /*dev*/) {
  switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *pi = capability() / 10; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *pi = capability() % 10; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *pi = 99 << 10; return CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice /*dev*/) {
  if (!primary) primary.emplace();
  ++primary->references;
  *pctx = &*primary;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*dev*/) {
  if (--primary->references == 0) {
    primary.reset();
    current = nullptr;
    held = 0;
  }
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  current = ctx;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  return in_context([] {});
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return in_context([&] {
    *module = new CUmod_st(static_cast<const char*>(image));
    ++held;
  });
}

CUresult cuModuleUnload(CUmodule hmod) {
  delete hmod;
  return in_context([] { --held; });
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule hmod, const char* name) {
  for (const ptx::KernelSignature& kernel : hmod->module.kernels()) {
    if (kernel.name != name) continue;
    *hfunc = &hmod->functions.try_emplace(name, CUfunc_st{&hmod->module, &kernel}).first->second;
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
  if (attrib == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) return CUDA_SUCCESS;
  if (attrib != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  hfunc->shared_limit = value;
  return CUDA_SUCCESS;
}

// New memory holds zeros, which look like results unless the caller poisons them.
CUresult cuMemAlloc(CUdeviceptr* dptr, size_t bytesize) {
  return in_context([&] {
    *dptr = current->machine.add_initialized("allocation", std::vector<std::byte>(bytesize));
    ++held;
  });
}

CUresult cuMemFree(CUdeviceptr /*dptr*/) {
  return in_context([] { --held; });
}

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N) {
  return in_context([&] { std::memset(memory(dstDevice), uc, N); });
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount) {
  return in_context([&] { std::memcpy(memory(dstDevice), srcHost, ByteCount); });
}

CUresult cuMemcpyDtoH(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
  return in_context([&] { std::memcpy(dstHost, memory(srcDevice), ByteCount); });
}

// Only the probes on a real device test this call.
CUresult cuTensorMapEncodeTiled(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                                const cuuint64_t*, const cuuint32_t*, const cuuint32_t*, CUtensorMapInterleave,
                                CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

// As on a device, a fault shows only in later calls.
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction f, void** kernelParams, void** /*extra*/) {
  if (config->sharedMemBytes > f->shared_limit) return CUDA_ERROR_INVALID_VALUE;
  ptx::LaunchShape shape = {{config->gridDimX, config->gridDimY, config->gridDimZ},
                            {config->blockDimX, config->blockDimY, config->blockDimZ},
                            config->sharedMemBytes};
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) return CUDA_ERROR_INVALID_VALUE;
    shape.cluster = {attribute.value.clusterDim.x, attribute.value.clusterDim.y, attribute.value.clusterDim.z};
  }
  return in_context([&] {
    std::vector<std::vector<std::byte>> arguments;
    for (const ptx::Parameter& parameter : f->signature->parameters) {
      const auto* bytes = static_cast<const std::byte*>(kernelParams[arguments.size()]);
      arguments.emplace_back(bytes, bytes + parameter.size);
    }

    const auto findings = current->machine.launch(*f->module, f->signature->name, shape, arguments);
    if (!findings.empty()) current->fault = status_of(findings[0].kind);
  });
}
