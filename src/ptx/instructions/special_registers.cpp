#include <fmt/core.h>

#include <map>

#include "ptx/block.h"
#include "ptx/instructions/instructions.h"

namespace tpcheck::ptx {
namespace {

// As on an A100. PTX promises neither these numbers nor where a block runs.
constexpr uint32_t kProcessors = 108;
constexpr uint32_t kWarpsOfProcessor = 64;

uint32_t processor_of(const Block& block) {
  const Extents& grid = block.launch.shape.grid;
  return ((uint64_t{block.index[2]} * grid[1] + block.index[1]) * grid[0] + block.index[0]) % kProcessors;
}

// Time passes only when a warp looks, which is enough for loops that back off or wait a while.
void read_clock(Warp& warp, const Instruction& instruction) {
  constexpr uint64_t kTicksPerRead = 1000;
  warp.clock += kTicksPerRead;
  warp.write(instruction.result(0), uniform_row(warp.clock));
  warp.write(instruction.result(1), uniform_row(warp.clock >> 32));
}

template <int Axis>
void add_axis(std::map<std::string, SpecialRegister>& table) {
  const std::string axis = {'.', "xyz"[Axis]};
  table["%tid" + axis] = [](const Warp& warp) { return warp.thread_index[Axis]; };
  table["%ntid" + axis] = [](const Warp& warp) { return uniform_row(warp.block->launch.shape.block[Axis]); };
  table["%ctaid" + axis] = [](const Warp& warp) { return uniform_row(warp.block->index[Axis]); };
  table["%nctaid" + axis] = [](const Warp& warp) { return uniform_row(warp.block->launch.shape.grid[Axis]); };
  table["%cluster_ctaid" + axis] = [](const Warp& warp) {
    return uniform_row(warp.block->index[Axis] % warp.block->launch.cluster[Axis]);
  };
  table["%cluster_nctaid" + axis] = [](const Warp& warp) { return uniform_row(warp.block->launch.cluster[Axis]); };
  table["%clusterid" + axis] = [](const Warp& warp) {
    return uniform_row(warp.block->index[Axis] / warp.block->launch.cluster[Axis]);
  };
  table["%nclusterid" + axis] = [](const Warp& warp) { return uniform_row(warp.block->launch.cluster_grid()[Axis]); };
}

std::map<std::string, SpecialRegister> special_registers() {
  std::map<std::string, SpecialRegister> table = {
      {"%laneid", [](const Warp&) { return make_row([](int lane) { return lane; }); }},
      {"%warpid", [](const Warp& warp) { return uniform_row(warp.index); }},
      {"%nwarpid", [](const Warp&) { return uniform_row(kWarpsOfProcessor); }},
      {"%smid", [](const Warp& warp) { return uniform_row(processor_of(*warp.block)); }},
      {"%nsmid", [](const Warp&) { return uniform_row(kProcessors); }},
      {"%lanemask_eq", [](const Warp&) { return kLaneBit; }},
      {"%lanemask_lt", [](const Warp&) { return make_row([](int lane) { return kLaneBit[lane] - 1; }); }},
      {"%lanemask_le", [](const Warp&) { return make_row([](int lane) { return 2 * kLaneBit[lane] - 1; }); }},
      {"%lanemask_ge", [](const Warp&) { return make_row([](int lane) { return -kLaneBit[lane]; }); }},
      {"%lanemask_gt", [](const Warp&) { return make_row([](int lane) { return -(2 * kLaneBit[lane]); }); }},
      {"%reserved_smem_offset_1", [](const Warp& warp) { return uniform_row(warp.block->reserved_shared().address); }},
      {"%cluster_ctarank", [](const Warp& warp) { return uniform_row(warp.block->rank); }},
      {"%cluster_nctarank", [](const Warp& warp) { return uniform_row(volume(warp.block->launch.cluster)); }},
      {"%is_explicit_cluster",
       [](const Warp& warp) {
         return uniform_row(warp.block->launch.shape.cluster || warp.kernel->syntax->cluster ? UINT32_MAX : 0);
       }},
      {"%dynamic_smem_size", [](const Warp& warp) { return uniform_row(warp.block->launch.shape.shared_bytes); }},
  };
  add_axis<0>(table);
  add_axis<1>(table);
  add_axis<2>(table);
  return table;
}

}  // namespace

Value special_register(Decoder& d, const Operand& operand) {
  static const std::map<std::string, SpecialRegister> table = special_registers();
  const std::string name = std::string(operand.name) + std::string(operand.component);
  d.linker.kernel.uses_reserved_shared |= name == "%reserved_smem_offset_1";
  if (const auto found = table.find(name); found != table.end()) {
    return {d.linker.special(found->second), d.constant(0).low, 64};
  }
  if (name == "%envreg1" || name == "%envreg2") {
    const uint64_t address = d.linker.use_variable(d.linker.module.variable_index.at(kGridWorkspace));
    return d.constant(name == "%envreg1" ? address >> 32 : address & UINT32_MAX, 64);
  }
  if (name == "%clock" || name == "%clock64" || name == "%globaltimer" || name == "%globaltimer_lo") {
    const Value time = d.temporary(64);
    d.emit(read_clock, {time}, {}).chooses(Choice::Clock);
    return time;
  }
  for (const std::string_view prefix :
       {"%clock", "%globaltimer", "%gridid", "%cluster", "%ncluster", "%envreg", "%pm", "%total_smem", "%aggr_smem",
        "%reserved_smem", "%current_graph", "%tid", "%ntid", "%ctaid", "%nctaid"}) {
    if (name.starts_with(prefix)) d.unsupported("the special register " + name);
  }
  d.malformed(fmt::format("`{}` is not declared", name));
}

}  // namespace tpcheck::ptx
