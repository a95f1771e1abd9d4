#include "device/driver.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "core/error.h"

namespace tpcheck::driver {

Library::Library(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw Unsupported({}, fmt::format("there is no CUDA driver: {}", dlerror()));
}

void* Library::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw Unsupported({}, fmt::format("the CUDA driver is too old: it lacks {}", name));
  return address;
}

void Library::check(Status status, const char* function) const {
  if (status == Status::Success) return;
  const char* cause = nullptr;
  reinterpret_cast<Status (*)(Status, const char**)>(symbol("cuGetErrorString"))(status, &cause);
  throw Error(status, fmt::format("{} ({} returned {})", cause == nullptr ? "unknown error" : cause, function,
                                  static_cast<int>(status)));
}

}  // namespace tpcheck::driver
