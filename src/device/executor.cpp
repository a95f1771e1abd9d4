#include "device/device.h"

namespace tpcheck {
namespace {

uint64_t allocate(ptx::Machine& machine, const Buffer& buffer) {
  if (!buffer.contents) {
    const uint64_t address = machine.add_undefined(buffer.name, buffer.bytes());
    // A kernel may spill a tile's undefined padding to scratch.
    if (!buffer.result) machine.allow_undefined_stores(address);
    return address;
  }
  if (buffer.read_only) return machine.add_read_only(buffer.name, buffer.contents->bytes());
  return machine.add_initialized(buffer.name, buffer.contents->bytes());
}

std::vector<Finding> run_calls(ptx::Machine& machine, const Job& job, Addresses addresses) {
  for (const KernelCall& call : job.calls) {
    std::vector<Finding> findings = machine.launch(*call.module, call.kernel, call.shape, call.arguments(addresses));
    for (Finding& finding : findings) {
      if (finding.source.file.empty() || finding.source.line == 0) finding.source = call.location;
    }
    if (!findings.empty()) return findings;
  }
  return {};
}

std::vector<Finding> find_unwritten(const ptx::Machine& machine, const Job& job, Addresses addresses) {
  std::vector<Finding> findings;
  for (size_t id = 0; id < job.buffers.size(); ++id) {
    const Buffer& buffer = job.buffers[id];
    if (!buffer.result) continue;
    const size_t byte = machine.first_unwritten(addresses[id]);
    if (byte < buffer.bytes()) findings.push_back(unwritten(buffer, byte / format_of(buffer.type).bytes));
  }
  return findings;
}

class Executor final : public Device {
 public:
  explicit Executor(ptx::Architecture architecture) : architecture_(architecture) {}

  Properties properties() const override { return {architecture_, ptx::max_shared_bytes(architecture_)}; }

  JobResult run(const Job& job) const override {
    ptx::Machine machine(architecture_, job.choice_seed);
    std::vector<uint64_t> addresses;
    addresses.reserve(job.buffers.size());
    for (const Buffer& buffer : job.buffers) addresses.push_back(allocate(machine, buffer));

    JobResult result = {.findings = run_calls(machine, job, addresses), .choices = machine.choices()};
    if (result.findings.empty()) result.findings = find_unwritten(machine, job, addresses);
    if (!result.findings.empty()) return result;

    result.contents.resize(job.buffers.size());
    for (size_t id = 0; id < job.buffers.size(); ++id) {
      const Buffer& buffer = job.buffers[id];
      if (!buffer.result) continue;
      const std::span<const std::byte> bytes = machine.contents(addresses[id]);
      result.contents[id] = Tensor(buffer.type, buffer.shape, {bytes.begin(), bytes.end()});
    }
    return result;
  }

 private:
  ptx::Architecture architecture_;
};

}  // namespace

std::unique_ptr<Device> make_executor(ptx::Architecture architecture) {
  return std::make_unique<Executor>(architecture);
}

}  // namespace tpcheck
