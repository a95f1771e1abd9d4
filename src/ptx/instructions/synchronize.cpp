#include "ptx/cluster.h"
#include "ptx/instructions/instructions.h"

// Barriers and fences, and instructions that only steer the hardware's scheduling.
namespace tpcheck::ptx {
namespace {

// Each team of lanes that name each other meets apart.
void synchronize_warp(Warp& warp, const Instruction& instruction) {
  const Row& masks = warp.row(instruction.source(0));
  for (Lanes rest = warp.active; rest != 0;) {
    const uint32_t mask = masks[first_lane(rest)];
    warp.knowledge.meet(mask & warp.active, warp.alive);
    rest &= ~lanes_equal(masks, mask);
  }
}

void emit_barrier(Decoder& d, BarrierKind kind, const std::vector<Value>& results, const std::vector<Value>& sources) {
  d.emit(Flow::Barrier, results, sources).variant = static_cast<uint8_t>(kind);
  d.last().cost = 8;
}

void decode_barrier(Decoder& d) {
  if (d.take("warp")) {
    d.require(d.take("sync"));
    d.expect_operands(1);
    d.emit(synchronize_warp, {}, {d.source(0, kB32)}).flow = Flow::Collective;
    return;
  }
  d.ignore({"cta", "aligned"});
  if (d.take("cluster")) {
    d.ignore({"release", "relaxed", "acquire"});
    const bool waits = d.take_one({"arrive", "wait"}) == 1;
    d.expect_operands(0);
    return emit_barrier(d, waits ? BarrierKind::ClusterWait : BarrierKind::ClusterArrive, {}, {});
  }
  const int form = d.take_one({"sync", "arrive", "red"});
  const bool reduces = form == 2;
  const auto kind = static_cast<BarrierKind>(form + (reduces ? d.take_one({"popc", "and", "or"}) : 0));
  std::vector<Value> results;
  if (reduces) results.push_back(d.result(0, d.take_type()));
  const size_t least = reduces ? 3 : 1;
  if (d.operands() != least) d.expect_operands(least + 1);
  std::vector<Value> sources = {d.source(results.size(), kB32),
                                d.operands() > least ? d.source(results.size() + 1, kB32) : d.constant(0)};
  if (reduces) sources.push_back(d.source(d.operands() - 1, kPred));
  emit_barrier(d, kind, results, sources);
}

// A loop that holds a fence or a sleep may be waiting for another thread. Its variant is 0 for a fence of one block.
void fence(Warp& warp, const Instruction& instruction) {
  warp.knowledge.fence(instruction.variant != 0);
  warp.poll(instruction);
}

void fence_async_proxy(Warp& warp, const Instruction& /*instruction*/) {
  warp.cluster->time.proxy_fence = warp.cluster->time.close();
}

// Every access takes effect at once and in order, so a fence only orders.
void decode_fence(Decoder& d) {
  const bool of_proxy = d.take("proxy");
  const bool of_async_proxy = d.take_any({"async", "async::generic"}).has_value();
  const bool of_block = d.take("cta");
  const bool is_restricted = d.take_any({"mbarrier_init", "acquire"}).has_value();
  d.ignore({"sc", "acq_rel", "release", "gl", "gpu", "sys", "cluster", "alias", "global", "shared::cta",
            "shared::cluster", "tensormap::generic", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
  if (of_async_proxy) d.emit(fence_async_proxy, {}, {});
  if (!of_proxy && !is_restricted) d.emit(fence, {}, {}).variant = of_block ? 0 : 1;
}

void decode_nanosleep(Decoder& d) {
  d.take_type();
  d.expect_operands(1);
  d.emit([](Warp& warp, const Instruction& instruction) { warp.poll(instruction); }, {}, {});
}

// Launches run one after another, so what a launch waits for is always done.
void decode_griddepcontrol(Decoder& d) {
  d.take_one({"launch_dependents", "wait"});
  d.expect_operands(0);
}

// Registers are not rationed here.
void decode_setmaxnreg(Decoder& d) {
  d.take_one({"inc", "dec"});
  d.require(d.take("sync") && d.take("aligned") && d.take("u32"));
  d.expect_operands(1);
  if (d.number(0) < 24 || d.number(0) > 256 || d.number(0) % 8 != 0)
    d.malformed("setmaxnreg takes a multiple of 8 from 24 to 256");
}

}  // namespace

void emit_meeting(Decoder& d) {
  d.emit([](Warp&, const Instruction&) {}, {}, {}).flow = Flow::Aligned;
}

Opcodes synchronize_opcodes() {
  return {{"bar", decode_barrier},          {"barrier", decode_barrier},     {"membar", decode_fence},
          {"fence", decode_fence},          {"nanosleep", decode_nanosleep}, {"griddepcontrol", decode_griddepcontrol},
          {"setmaxnreg", decode_setmaxnreg}};
}

}  // namespace tpcheck::ptx
