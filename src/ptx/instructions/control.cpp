#include <fmt/core.h>

#include "ptx/block.h"
#include "ptx/instructions/instructions.h"

// Branches and calls.
namespace tpcheck::ptx {
namespace {

using Kind = Operand::Kind;

void decode_bra(Decoder& d) {
  d.take("uni");
  d.expect_operands(1);
  d.emit(Flow::Branch).immediate = static_cast<int64_t>(d.label(d.operand(0).name).statement);
}

void decode_brx(Decoder& d) {
  d.take("uni");
  d.require(d.take("idx"));
  d.expect_operands(2);
  std::vector<int64_t> targets;
  for (const std::string_view name : d.label(d.operand(1).name).targets) targets.push_back(d.label(name).statement);
  std::vector<std::vector<int64_t>>& tables = d.linker.kernel.branch_tables;
  d.emit(Flow::BranchTable, {}, {d.source(0, kB32)}).immediate = static_cast<int64_t>(tables.size());
  tables.push_back(targets);
}

// The text at a global address, as far as it can be read.
std::string string_at(GlobalMemory& memory, uint64_t address) {
  constexpr size_t kLongest = 500;
  const Region* region = memory.find(address);
  if (region == nullptr || address - region->address >= region->size) return "?";
  const uint64_t offset = address - region->address;
  const std::string_view rest(reinterpret_cast<const char*>(region->data + offset),
                              std::min(region->size - offset, kLongest));
  return std::string(rest.substr(0, rest.find('\0')));
}

void fail_assertion(Warp& warp, const Instruction& instruction) {
  const int lane = first_lane(warp.active);
  const uint64_t address = warp.wide(instruction, 0, lane);
  warp.fault(instruction, lane, FindingKind::Invalid,
             fmt::format("the assertion `{}` failed", string_at(warp.block->launch.memory, address)));
}

// The functions that the driver provides.
void call_external(Decoder& d, std::string_view name, const CallSite& site) {
  if (name == "vprintf") {
    for (const Extent& result : site.results) store_local(d, d.constant(0), {result.offset, 4});
  } else if (name == "__assertfail" && !site.arguments.empty()) {
    const Value message = d.temporary(64);
    load_local(d, message, {site.arguments[0].offset, 8});
    d.emit(fail_assertion, {}, {message});
  } else {
    d.unsupported(fmt::format("the function {}, which the module does not define", name));
  }
}

// Where an argument or a result lies during the call. One that is a register or a number is given a place.
struct Passed {
  Extent extent;
  std::optional<Type> held_as;
};

Passed place(Decoder& d, const Operand& operand, const Variable* formal) {
  const Variable* variable = operand.kind == Kind::Name ? d.find_variable(operand.name) : nullptr;
  if (variable != nullptr && variable->space == Space::Param && !d.is_kernel_parameter(*variable))
    return {d.local_extent(*variable)};
  const Variable* typed = formal != nullptr ? formal : variable;
  d.require(typed != nullptr && typed->type.bits >= 8 && typed->type.bits <= 64 &&
            typed->size == static_cast<uint64_t>(typed->type.bytes()));
  return {d.reserve_local(typed->size, typed->alignment), typed->type};
}

// call (results), function, (arguments), prototype
void decode_call(Decoder& d) {
  d.take("uni");
  const size_t target = d.operand(0).kind == Kind::List ? 1 : 0;
  const std::vector<Operand> none;
  const std::vector<Operand>& results = target == 1 ? d.operand(0).items : none;
  const std::vector<Operand>& arguments = target + 1 < d.operands() ? d.operand(target + 1).items : none;
  const ModuleSyntax& module = d.linker.module;
  const auto named = module.function_index.find(d.operand(target).name);
  const FunctionSyntax* callee = named != module.function_index.end() ? &module.functions[named->second] : nullptr;
  if (callee != nullptr && (callee->parameters.size() != arguments.size() || callee->results.size() < results.size())) {
    d.malformed(fmt::format("the call does not match the parameters of {}", callee->name));
  }

  CallSite site = {d.function_index};
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Passed argument = place(d, arguments[i], callee != nullptr ? &callee->parameters[i] : nullptr);
    if (argument.held_as) store_local(d, d.source(arguments[i], *argument.held_as), argument.extent);
    site.arguments.push_back(argument.extent);
  }
  std::vector<Passed> returned;
  for (size_t i = 0; i < results.size(); ++i) {
    returned.push_back(place(d, results[i], callee != nullptr ? &callee->results[i] : nullptr));
    site.results.push_back(returned.back().extent);
  }
  if (callee != nullptr && callee->body.text.empty()) {
    call_external(d, callee->name, site);
  } else {
    std::vector<CallSite>& calls = d.linker.kernel.calls;
    d.emit(Flow::Call, {}, {d.source(target, kB64)}).immediate = static_cast<int64_t>(calls.size());
    d.last().cost = 50;
    calls.push_back(site);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (returned[i].held_as) load_local(d, d.result(results[i], *returned[i].held_as), returned[i].extent);
  }
}

void decode_ret(Decoder& d) {
  d.take("uni");
  d.expect_operands(0);
  d.emit_return();
}

}  // namespace

Opcodes control_opcodes() {
  return {
      {"bra", decode_bra},
      {"brx", decode_brx},
      {"call", decode_call},
      {"ret", decode_ret},
      {"exit", [](Decoder& d) { d.emit(Flow::Exit); }},
      {"trap", [](Decoder& d) { d.emit_fault(FindingKind::Invalid, "the kernel trapped"); }},
  };
}

}  // namespace tpcheck::ptx
