#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "ptx/launch.h"
#include "ptx/launch_limits.h"
#include "ptx/module.h"
#include "ptx/warp.h"

namespace tpcheck::ptx {
namespace {

constexpr uint64_t kDefaultBudget = uint64_t{1} << 31;

Region parameter_space(const Kernel& kernel, std::span<const std::vector<std::byte>> arguments, const Location& where) {
  const std::vector<Extent>& parameters = kernel.functions[0].parameters;
  if (arguments.size() != parameters.size()) {
    throw InputError(
        where, fmt::format("{} takes {} arguments, not {}", kernel.syntax->name, parameters.size(), arguments.size()));
  }
  Region space("the kernel's parameters", window_address(kParameterWindow), total_size(parameters), kDefined);
  space.writable = false;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (arguments[i].size() != parameters[i].size) {
      throw InputError(where, fmt::format("argument {} of {} has {} bytes, not {}", i + 1, kernel.syntax->name,
                                          parameters[i].size, arguments[i].size()));
    }
    std::copy(arguments[i].begin(), arguments[i].end(),
              reinterpret_cast<std::byte*>(space.data) + parameters[i].offset);
  }
  return space;
}

BranchCounts* branches_of(const Kernel& kernel, Inspection& inspection) {
  KernelBranches& branches = inspection.branches[kernel.syntax];
  if (branches.counts.empty()) {
    branches.counts.resize(kernel.statements.size());
    branches.conditions = static_cast<int>(std::ranges::count_if(kernel.statements, &Provenance::is_conditional));
  }
  return branches.counts.data();
}

}  // namespace

struct Machine::State {
  Architecture architecture;
  uint64_t choice_seed;
  Choices choices;
  uint64_t budget = kDefaultBudget;
  std::vector<Region> buffers;
  std::map<uint64_t, std::vector<Region>> variables;  // Of each module. They keep their values between launches.
  Tally tally;
  std::vector<Region*> touched;  // In the launch that is running.
  Touches touches;
  Inspection* inspection = nullptr;
  Waivers waivers;

  void collect_touches() {
    for (Region* region : touched) {
      const bool is_buffer = region->address >> kWindowBits < kFirstVariableWindow;
      touches.read_variables |= region->read && !is_buffer;
      touches.wrote_variables |= region->written && !is_buffer;
      if (std::exchange(region->read, false) && is_buffer) touches.reads.push_back(region->address);
      if (std::exchange(region->written, false) && is_buffer) touches.writes.push_back(region->address);
      if (region->trace) touches.traces[region->address] = std::exchange(*region->trace, ByteMarks(region->size));
    }
    touched.clear();
    std::sort(touches.reads.begin(), touches.reads.end());
    std::sort(touches.writes.begin(), touches.writes.end());
  }

  Region& add(std::string name, size_t size, Shadow state) {
    return buffers.emplace_back(std::move(name), window_address(kFirstBufferWindow + buffers.size()), size, state);
  }

  Region& buffer(uint64_t address) {
    const uint64_t index = (address >> kWindowBits) - kFirstBufferWindow;
    TPCHECK_ASSERT(index < buffers.size() && buffers[index].address == address);
    return buffers[index];
  }
};

Machine::Machine(Architecture architecture, uint64_t choice_seed)
    : state_(std::make_unique<State>(State{architecture, choice_seed, Choices(choice_seed)})) {}
Machine::~Machine() = default;

uint64_t Machine::add_read_only(std::string name, std::span<const std::byte> contents) {
  Region& region = state_->add(std::move(name), 0, kDefined);
  region.data = reinterpret_cast<uint8_t*>(const_cast<std::byte*>(contents.data()));
  region.size = contents.size();
  region.writable = false;
  return region.address;
}

uint64_t Machine::add_initialized(std::string name, std::span<const std::byte> contents) {
  Region& region = state_->add(std::move(name), contents.size(), kDefined);
  std::copy(contents.begin(), contents.end(), reinterpret_cast<std::byte*>(region.data));
  return region.address;
}

uint64_t Machine::add_undefined(std::string name, size_t bytes) {
  return state_->add(std::move(name), bytes, kNeverWritten).address;
}

uint64_t Machine::add_sparse(std::string name, size_t bytes, bool writable, std::shared_ptr<SparseMemory> memory) {
  Region& region = state_->add(std::move(name), 0, kDefined);
  region.size = bytes;
  region.writable = region.holds_undefined = writable;
  region.data = reinterpret_cast<uint8_t*>(memory.get());  // Never read, but offsets are added to it.
  region.sparse = std::move(memory);
  return region.address;
}

void Machine::inspect(Inspection& inspection) { state_->inspection = &inspection; }

void Machine::allow_undefined_stores(uint64_t buffer) {
  Region& region = state_->buffer(buffer);
  region.holds_undefined = !region.shadow.empty();
}

void Machine::waive(Waivers waivers) { state_->waivers = std::move(waivers); }

void Machine::add_gaps(uint64_t buffer, std::span<const std::pair<size_t, size_t>> gaps) {
  Region& region = state_->buffer(buffer);
  region.has_gaps = !gaps.empty();
  if (region.has_gaps && region.shadow.empty()) region.shadow = ByteArray(region.size, kDefined);
  for (const auto& [begin, end] : gaps) {
    TPCHECK_ASSERT(begin <= end && end <= region.size);
    std::fill(region.shadow.data() + begin, region.shadow.data() + end, kGap);
  }
}

void Machine::trace(uint64_t buffer) {
  Region& region = state_->buffer(buffer);
  region.trace.emplace(region.size);
}

void Machine::view(uint64_t buffer, std::span<const std::byte> contents) {
  Region& region = state_->buffer(buffer);
  TPCHECK_ASSERT(!region.writable && region.size == contents.size());
  region.data = reinterpret_cast<uint8_t*>(const_cast<std::byte*>(contents.data()));
}

void Machine::fill(uint64_t buffer, std::span<const std::byte> contents) {
  Region& region = state_->buffer(buffer);
  TPCHECK_ASSERT(region.writable && region.size == contents.size());
  std::copy(contents.begin(), contents.end(), reinterpret_cast<std::byte*>(region.data));
  for (uint8_t& state : region.shadow) state = state == kGap ? kGap : kDefined;
}

void Machine::fill_until_written(uint64_t buffer, std::span<const std::byte> contents) {
  fill(buffer, contents);
  Region& region = state_->buffer(buffer);
  TPCHECK_ASSERT(region.shadow.size() == region.size);
  region.provisional = true;
}

void Machine::forget(uint64_t buffer) {
  Region& region = state_->buffer(buffer);
  TPCHECK_ASSERT(region.shadow.size() == region.size);
  region.forget();
}

void Machine::swap_contents(uint64_t a, uint64_t b) {
  Region& first = state_->buffer(a);
  Region& second = state_->buffer(b);
  TPCHECK_ASSERT(first.writable && second.writable && first.size == second.size);
  std::swap(first.storage, second.storage);
  std::swap(first.data, second.data);
}

void Machine::set_step(uint64_t step) { state_->choices = Choices(state_->choice_seed, step); }

void Machine::set_budget(uint64_t work) { state_->budget = work; }

std::vector<Finding> Machine::launch(const Module& module, std::string_view name, const LaunchShape& shape,
                                     std::span<const std::vector<std::byte>> arguments) {
  state_->touches.reads.clear();
  state_->touches.writes.clear();
  state_->touches.traces.clear();
  state_->touches.read_variables = state_->touches.wrote_variables = false;
  const Module::Contents& contents = module.contents();
  const ModuleSyntax& syntax = contents.syntax;
  const auto found = syntax.function_index.find(name);
  const FunctionSyntax* function = found != syntax.function_index.end() ? &syntax.functions[found->second] : nullptr;
  if (function == nullptr || !function->is_kernel || function->body.text.empty()) {
    throw InputError({syntax.file}, fmt::format("there is no kernel named {}", name));
  }
  const Location where = {syntax.file, function->body.line};
  if (syntax.address_bits != 64)
    return {{FindingKind::Unsupported, fmt::format("{} uses 32-bit addresses, which are not supported", name), where}};
  Inspection* const inspection = state_->inspection;
  const Kernel& kernel = contents.kernel(found->second, state_->architecture, state_->choices.fusing,
                                         inspection != nullptr && inspection->watches_values);
  if (const std::string cause = refusal(kernel, shape, state_->architecture); !cause.empty()) {
    return {{FindingKind::Invalid, fmt::format("CUDA refuses to launch {}: {}", name, cause), where}};
  }

  uint64_t variable_bytes = 0;
  for (const uint32_t index : kernel.variables) variable_bytes += syntax.variables[index].size;
  if (variable_bytes > kMostMemory) {
    return {{FindingKind::Unsupported,
             fmt::format("the `__device__` variables of {} take {} bytes, and the limit is {} GiB", demangled(name),
                         variable_bytes, kMostMemory >> 30),
             where}};
  }
  std::vector<Region>& variables = state_->variables[contents.identity];
  if (!kernel.variables.empty()) variables.resize(syntax.variables.size());
  for (const uint32_t index : kernel.variables) {
    if (variables[index].address == 0) variables[index] = contents.instantiate(index);
  }
  Launch launch = {kernel,
                   shape,
                   cluster_of(*function, shape),
                   state_->choices,
                   {state_->buffers, variables, parameter_space(kernel, arguments, where), state_->touched},
                   state_->budget,
                   state_->waivers,
                   inspection,
                   inspection != nullptr ? branches_of(kernel, *inspection) : nullptr};
  const bool is_sampled = !state_->buffers.empty() && state_->buffers[0].sparse;
  std::vector<Finding> findings;
  try {
    (is_sampled ? run_sample : run_launch)(launch, state_->tally);
  } catch (const Fault& fault) {
    findings.push_back(fault.finding);
  }
  if (launch.suspect && (findings.empty() || findings[0].kind != FindingKind::Race))
    findings = {launch.suspect->finding};
  state_->collect_touches();
  return findings;
}

const Touches& Machine::touches() const { return state_->touches; }

std::span<const std::byte> Machine::contents(uint64_t buffer) const {
  const Region& region = state_->buffer(buffer);
  return std::as_bytes(std::span(region.data, region.size));
}

size_t Machine::first_unwritten(uint64_t buffer, size_t from) const {
  const Region& region = state_->buffer(buffer);
  const ByteArray& shadow = region.shadow;
  if (shadow.empty() || (from == 0 && holds_only(shadow, kDefined))) return region.size;
  return std::find_if(shadow.begin() + from, shadow.end(), [](uint8_t byte) { return byte != kDefined; }) -
         shadow.data();
}

std::set<std::string> Machine::choices() const {
  std::set<std::string> names;
  for (size_t i = 0; i < kChoiceNames.size(); ++i) {
    if ((state_->tally.choices >> i & 1) != 0) names.emplace(kChoiceNames[i]);
  }
  return names;
}

uint64_t Machine::warp_instructions() const { return state_->tally.instructions; }

}  // namespace tpcheck::ptx
