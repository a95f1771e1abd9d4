#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "device/device.h"
#include "device/driver.h"

namespace tpcheck {
namespace {

using driver::Status;

// Undefined buffers start full of one of these. The first is NaN in every float type.
constexpr uint8_t kPoison = 0xff;
constexpr uint8_t kOtherPoison = 0xa5;

FindingKind kind_of(Status status) {
  switch (status) {
    case Status::IllegalAddress: return FindingKind::OutOfBounds;
    case Status::MisalignedAddress: return FindingKind::Misaligned;
    case Status::LaunchOutOfResources:
    case Status::Assert:
    case Status::HardwareStackError:
    case Status::IllegalInstruction:
    case Status::InvalidAddressSpace:
    case Status::InvalidPc:
    case Status::LaunchFailed: return FindingKind::Invalid;
    default: return FindingKind::Unsupported;
  }
}

// One execution of a job, and what it holds on the device. It loads its modules afresh, so that their variables
// start as the executor's do.
class Execution {
 public:
  explicit Execution(const driver::Api& api) : api_(api) {}
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  ~Execution() {
    for (const uint64_t address : addresses_) api_.free.unchecked(address);
    for (const auto& [source, module] : modules_) api_.unload_module.unchecked(module);
  }

  void allocate(const Buffer& buffer, uint8_t poison) {
    uint64_t address = 0;
    api_.allocate(&address, buffer.bytes());
    addresses_.push_back(address);
    if (buffer.contents) {
      api_.upload(address, buffer.contents->bytes().data(), buffer.bytes());
    } else {
      api_.fill(address, poison, buffer.bytes());
    }
  }

  // Waits for the kernel, so that a fault is blamed on the call that made it.
  void launch(const KernelCall& call) {
    driver::Function function = nullptr;
    api_.get_function(&function, loaded(*call.module), call.kernel.c_str());
    const auto& [grid, block, shared_bytes] = call.shape;
    api_.set_attribute(function, driver::FunctionAttribute::MaxDynamicSharedBytes, static_cast<int>(shared_bytes));

    KernelArguments arguments = call.arguments(addresses_);
    std::vector<void*> pointers;
    for (std::vector<std::byte>& argument : arguments) pointers.push_back(argument.data());
    api_.launch(function, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared_bytes, nullptr,
                pointers.data(), nullptr);
    api_.synchronize();
  }

  Tensor download(const Buffer& buffer, size_t id) const {
    std::vector<std::byte> bytes(buffer.bytes());
    api_.download(bytes.data(), addresses_[id], bytes.size());
    return {buffer.type, buffer.shape, std::move(bytes)};
  }

 private:
  driver::Module loaded(const ptx::Module& source) {
    if (const auto found = modules_.find(&source); found != modules_.end()) return found->second;
    driver::Module module = nullptr;
    api_.load_module(&module, source.text().c_str());
    return modules_[&source] = module;
  }

  const driver::Api& api_;
  std::vector<uint64_t> addresses_;
  std::map<const ptx::Module*, driver::Module> modules_;
};

bool is_poison(const Tensor& tensor, int64_t element, uint8_t poison) {
  const size_t width = format_of(tensor.type()).bytes;
  return std::ranges::all_of(tensor.bytes().subspan(element * width, width),
                             [&](std::byte byte) { return byte == std::byte{poison}; });
}

class Gpu final : public Device {
 public:
  explicit Gpu(const std::string& library) : api_{driver::Library(library)} {
    api_.init(0);
    api_.get_device(&device_, 0);
    const int capability =
        10 * attribute(driver::DeviceAttribute::CapabilityMajor) + attribute(driver::DeviceAttribute::CapabilityMinor);
    if (capability < 80) throw Unsupported({}, fmt::format("the GPU is sm_{}, and sm_80 is the least", capability));
    // The driver compiles PTX for any later device, so the GPU runs the PTX that one of the executor's targets does.
    for (const auto architecture : {ptx::Architecture::Sm80, ptx::Architecture::Sm89, ptx::Architecture::Sm90}) {
      if (compute_capability(architecture) <= capability) properties_.architecture = architecture;
    }
    properties_.max_shared_bytes = attribute(driver::DeviceAttribute::MaxSharedBytesOptIn);
    api_.retain_context(&context_, device_);
  }

  ~Gpu() override { api_.release_context.unchecked(device_); }

  Properties properties() const override { return properties_; }

  // A kernel may rightly write the poison's own bits. So where they are found, the job runs again with another
  // poison, and an element is unwritten only if it follows.
  JobResult run(const Job& job) const override {
    const std::scoped_lock lock(mutex_);
    JobResult result = execute(job, kPoison);
    if (!result.findings.empty()) return result;

    std::optional<JobResult> again;
    for (size_t id = 0; id < job.buffers.size(); ++id) {
      if (job.buffers[id].contents) continue;
      for (int64_t element = 0; element < result.contents[id].size(); ++element) {
        if (!is_poison(result.contents[id], element, kPoison)) continue;
        if (!again) again = execute(job, kOtherPoison);
        if (!again->findings.empty()) return *again;
        if (!is_poison(again->contents[id], element, kOtherPoison)) continue;
        result.findings.push_back(unwritten(job.buffers[id], element));
        break;
      }
    }
    if (!result.findings.empty()) result.contents.clear();
    return result;
  }

 private:
  int attribute(driver::DeviceAttribute which) const {
    int value = 0;
    api_.get_attribute(&value, which, device_);
    return value;
  }

  JobResult execute(const Job& job, uint8_t poison) const {
    const KernelCall* running = nullptr;
    try {
      api_.set_context(context_);
      Execution execution(api_);
      for (const Buffer& buffer : job.buffers) execution.allocate(buffer, poison);
      for (const KernelCall& call : job.calls) {
        running = &call;
        execution.launch(call);
      }
      running = nullptr;
      JobResult result = {.contents = std::vector<Tensor>(job.buffers.size())};
      for (size_t id = 0; id < job.buffers.size(); ++id) {
        if (job.buffers[id].result) result.contents[id] = execution.download(job.buffers[id], id);
      }
      return result;
    } catch (const driver::Error& error) {
      // After a kernel faults, the driver fails every call with that fault. It is not this job's.
      if (running == nullptr) {
        return {.findings = {{FindingKind::Unsupported, fmt::format("the GPU cannot be used: {}", error.what())}}};
      }
      return {.findings = {{kind_of(error.status), fmt::format("`{}` failed: {}", running->kernel, error.what()),
                            running->location}}};
    }
  }

  driver::Api api_;
  int device_ = 0;
  driver::Context context_ = nullptr;
  Properties properties_;
  static inline std::mutex mutex_;  // Every Gpu shares the one context, and a fault must reach its own job.
};

}  // namespace

std::unique_ptr<Device> open_gpu(const std::string& library) {
  try {
    return std::make_unique<Gpu>(library);
  } catch (const driver::Error& error) {
    throw Unsupported({}, fmt::format("there is no usable GPU: {}", error.what()));
  }
}

}  // namespace tpcheck
