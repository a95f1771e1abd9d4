#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "device/device.h"
#include "device/driver.h"
#include "ptx/module.h"
#include "ptx/tensor_map.h"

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

// Every Gpu shares the one context, and a fault must reach its own job.
std::mutex context_mutex;

// A job's buffers and modules on the device. It loads its modules afresh, so that their variables start as the
// executor's do.
class Replica {
 public:
  Replica(const driver::Api& api, const Job& job, uint8_t poison) : api_(api), job_(job), poison_(poison) {}
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  ~Replica() {
    for (const uint64_t address : addresses_) api_.free.unchecked(address);
    for (const auto& [source, module] : modules_) api_.unload_module.unchecked(module);
  }

  // Returns the fault of a call, and throws driver::Error for any other.
  std::optional<Finding> step(const StepRequest& request) {
    prepare_buffers();
    for (const auto& [id, tensor] : request.uploads) upload(id, tensor);
    for (size_t index = 0; index < job_.calls.size(); ++index) {
      const KernelCall& call = job_.calls[index];
      if (step_ > 0 && call.first_step_only) continue;
      try {
        launch(call, arguments_of(job_, index, {addresses_, step_}, request));
      } catch (const driver::Error& error) {
        return Finding{kind_of(error.status), fmt::format("`{}` failed: {}", call.kernel, error.what()), call.location};
      }
    }
    ++step_;
    return std::nullopt;
  }

  Tensor download(BufferId id) const {
    const Buffer& buffer = job_.buffers[id];
    std::vector<std::byte> bytes(buffer.bytes());
    api_.download(bytes.data(), addresses_[id], bytes.size());
    return {buffer.type, buffer.shape, std::move(bytes)};
  }

 private:
  void upload(BufferId id, const Tensor& tensor) {
    TPCHECK_ASSERT(tensor.bytes().size() == job_.buffers[id].bytes());
    api_.upload(addresses_[id], tensor.bytes().data(), tensor.bytes().size());
  }

  void prepare_buffers() {
    if (step_ > 0) {
      for (const Job::Carry& carry : job_.carries) std::swap(addresses_[carry.from], addresses_[carry.to]);
    }
    for (BufferId id = 0; id < std::ssize(job_.buffers); ++id) {
      const Buffer& buffer = job_.buffers[id];
      if (step_ == 0) {
        uint64_t address = 0;
        api_.allocate(&address, buffer.bytes());
        addresses_.push_back(address);
      }
      if (step_ > 0 && !buffer.is_forgotten_each_step()) continue;
      if (buffer.contents) {
        upload(id, *buffer.contents);
      } else {
        api_.fill(addresses_[id], poison_, buffer.bytes());
      }
    }
  }

  // Waits for the kernel, so that a fault is blamed on the call that made it.
  void launch(const KernelCall& call, KernelArguments arguments) {
    driver::Function function = nullptr;
    api_.get_function(&function, loaded(*call.module), call.kernel.c_str());
    const auto& [grid, block, shared_bytes, cluster] = call.shape;
    api_.set_attribute(function, driver::FunctionAttribute::MaxDynamicSharedBytes, static_cast<int>(shared_bytes));

    if (cluster) api_.set_attribute(function, driver::FunctionAttribute::AllowsLargeClusters, 1);
    for (const auto& [argument, byte] : call.tensor_maps) encode_tensor_map(&arguments[argument][byte]);

    std::vector<void*> pointers;
    for (std::vector<std::byte>& argument : arguments) pointers.push_back(argument.data());
    std::vector<driver::LaunchAttribute> attributes;
    if (cluster) attributes.push_back({driver::LaunchAttribute::Id::Cluster, *cluster});
    if (ptx::is_cooperative(*call.module, call.kernel))
      attributes.push_back({driver::LaunchAttribute::Id::Cooperative, {1}});
    const driver::LaunchConfig config = {
        grid, block, shared_bytes, nullptr, attributes.data(), static_cast<unsigned>(attributes.size())};
    api_.launch(&config, function, pointers.data(), nullptr);
    api_.synchronize();
  }

  // Turns the executor's form of a tensor map into the device's.
  void encode_tensor_map(std::byte* place) const {
    // CUtensorMapDataType, for each TensorMap::Element.
    constexpr std::array kTypes = {0, 1, 2, 3, 4, 5, 6, 7, 10, 8, 9, 11, 12};
    ptx::TensorMap map;
    std::memcpy(static_cast<void*>(&map), place, sizeof map);
    std::array<uint64_t, ptx::TensorMap::kMaxRank> sizes{};
    std::ranges::copy(map.sizes, sizes.begin());
    alignas(128) std::array<std::byte, sizeof map> encoded{};
    api_.encode_tensor_map(encoded.data(), kTypes.at(static_cast<size_t>(map.element)), map.last_axis + 1, map.address,
                           sizes.data(), map.strides.data(), map.box.data(), map.steps.data(), map.interleave,
                           static_cast<int>(map.swizzle), 0, map.fills_with_nan ? 1 : 0);
    std::ranges::copy(encoded, place);
  }

  driver::Module loaded(const ptx::Module& source) {
    if (const auto found = modules_.find(&source); found != modules_.end()) return found->second;
    driver::Module module = nullptr;
    api_.load_module(&module, source.text().c_str());
    return modules_[&source] = module;
  }

  const driver::Api& api_;
  const Job& job_;
  uint8_t poison_;
  uint64_t step_ = 0;
  std::vector<uint64_t> addresses_;
  std::map<const ptx::Module*, driver::Module> modules_;
};

bool is_all(std::span<const std::byte> bytes, uint8_t poison) {
  return std::ranges::all_of(bytes, [&](std::byte byte) { return byte == std::byte{poison}; });
}

// The offset of the first element, `from` on, that is all poison in each of these copies of a buffer; or its size.
size_t first_poisoned(const std::vector<std::pair<const Tensor*, uint8_t>>& copies, size_t from) {
  const size_t width = format_of(copies[0].first->type()).bytes;
  const auto is_poisoned = [&](const auto& copy) {
    return is_all(copy.first->bytes().subspan(from, width), copy.second);
  };
  while (from < copies[0].first->bytes().size() && !std::ranges::all_of(copies, is_poisoned)) from += width;
  return from;
}

// A kernel may rightly write the poison's own bits. So a second replica has another poison, and an element is
// unwritten only if it follows. That replica takes each step as late as it can, so most single steps run once.
class GpuExecution final : public Execution {
 public:
  GpuExecution(const driver::Api& api, driver::Context context, const Job& job)
      : api_(api),
        context_(context),
        job_(job),
        first_(std::in_place, api, job, kPoison),
        second_(std::in_place, api, job, kOtherPoison) {}

  ~GpuExecution() override {
    const std::scoped_lock lock(context_mutex);
    api_.set_context.unchecked(context_);
    first_.reset();
    second_.reset();
  }

  StepResult step(const StepRequest& request) override {
    const std::scoped_lock lock(context_mutex);
    try {
      api_.set_context(context_);
      std::optional<Finding> fault = catch_up();
      if (!fault) fault = first_->step(request);
      if (fault) return {.findings = {*fault}};
      overdue_ = request;
      return read_back(request.wanted);
    } catch (const driver::Error& error) {
      // After a kernel faults, the driver fails every call with that fault. It is not this job's.
      return {.findings = {{FindingKind::Unsupported, fmt::format("the GPU cannot be used: {}", error.what())}}};
    }
  }

 private:
  std::optional<Finding> catch_up() {
    return overdue_ ? second_->step(*std::exchange(overdue_, std::nullopt)) : std::nullopt;
  }

  StepResult read_back(const std::set<BufferId>& wanted) {
    StepResult result;
    for (BufferId id = 0; id < std::ssize(job_.buffers); ++id) {
      const Buffer& buffer = job_.buffers[id];
      const bool is_checked = buffer.result && !buffer.contents;
      if (!is_checked && !wanted.contains(id)) continue;
      const Tensor values = first_->download(id);
      if (is_checked && first_poisoned({{&values, kPoison}}, 0) < buffer.bytes()) {
        if (buffer.may_stay_empty && is_all(values.bytes(), kPoison)) continue;
        if (const std::optional<Finding> fault = catch_up()) return {.findings = {*fault}};
        const Tensor again = second_->download(id);
        const auto first_undefined = [&](size_t from) {
          return first_poisoned({{&values, kPoison}, {&again, kOtherPoison}}, from);
        };
        if (auto finding = find_unwritten(buffer, first_undefined)) result.findings.push_back(std::move(*finding));
      }
      if (wanted.contains(id)) result.contents[id] = values;
    }
    if (!result.findings.empty()) result.contents.clear();
    return result;
  }

  const driver::Api& api_;
  driver::Context context_;
  const Job& job_;
  std::optional<Replica> first_;  // They are released under the lock.
  std::optional<Replica> second_;
  std::optional<StepRequest> overdue_;  // The step that only the first has taken.
};

class Gpu final : public Device {
 public:
  explicit Gpu(const std::string& library) : api_{driver::Library(library)} {
    api_.init(0);
    api_.get_device(&device_, 0);
    const int capability =
        10 * attribute(driver::DeviceAttribute::CapabilityMajor) + attribute(driver::DeviceAttribute::CapabilityMinor);
    if (capability < 80) throw Unsupported({}, fmt::format("the GPU is sm_{}, and sm_80 is the least", capability));
    // The driver compiles PTX for any later device, so the GPU runs the PTX that one of the executor's targets does.
    for (const auto architecture : kDeviceArchitectures) {
      if (compute_capability(architecture) <= capability) properties_.architecture = architecture;
    }
    properties_.is_later_device = capability > compute_capability(properties_.architecture);
    properties_.max_shared_bytes = attribute(driver::DeviceAttribute::MaxSharedBytesOptIn);
    api_.retain_context(&context_, device_);
  }

  ~Gpu() override { api_.release_context.unchecked(device_); }

  Properties properties() const override { return properties_; }

  std::unique_ptr<Execution> start(const Job& job) const override {
    return std::make_unique<GpuExecution>(api_, context_, job);
  }

 private:
  int attribute(driver::DeviceAttribute which) const {
    int value = 0;
    api_.get_attribute(&value, which, device_);
    return value;
  }

  driver::Api api_;
  int device_ = 0;
  driver::Context context_ = nullptr;
  Properties properties_;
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
