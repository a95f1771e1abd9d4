#include "ptx/definedness.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "numeric/vectorized.h"
#include "ptx/cluster.h"

namespace tpcheck::ptx {
namespace {

constexpr size_t kMaxOrigins = 256 - kFirstOrigin;
constexpr uint64_t kWorkAfterSuspect = 1 << 25;

// 0xff in each byte of `word` that is not zero.
uint32_t nonzero_bytes(uint32_t word) { return ((((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) >> 7 & 0x01010101) * 0xff; }

bool is_control(const Instruction& instruction, size_t source) {
  return source < 8 && (instruction.controls >> source & 1) != 0;
}

// Runs the instruction on masks of the undefined bytes, in the upper half of the scratch rows.
void find_moved(Warp& warp, const Instruction& instruction, Row* tainted) {
  thread_local Instruction probe;
  probe = instruction;
  for (uint32_t i = 0; i < probe.slots.size(); ++i) {
    if (i >= probe.results && is_control(instruction, i - probe.results)) continue;
    const Row& shadow = warp.shadow(probe.slots[i]);
    probe.slots[i] = Slot(Bank::Scratch, Warp::kScratchRows / 2 + i);
    assign(warp.row(probe.slots[i]), make_row([&](int lane) { return nonzero_bytes(shadow[lane]); }));
  }
  probe.run(warp, probe);
  for (size_t i = 0; i < probe.results; ++i) {
    const Row& moved = warp.row(probe.result(i));
    tainted[i] = make_row([&](int lane) { return nonzero_bytes(moved[lane]); });
  }
  for (size_t source = 0; source < instruction.sources(); ++source) {
    if (!is_control(instruction, source)) continue;
    const Row& shadow = warp.shadow(instruction.source(source));
    for (size_t i = 0; i < probe.results; ++i) {
      for (int lane = 0; lane < kLanes; ++lane) tainted[i][lane] |= shadow[lane] != 0 ? UINT32_MAX : 0;
    }
  }
}

// The bytes of a bitwise result that a defined operand settles alone.
Row settled_bytes(const Warp& warp, const Instruction& instruction) {
  const uint32_t absorbing = instruction.tracking == Tracking::And ? 0 : UINT32_MAX;
  Row settled = kZeroRow;
  for (size_t i = 0; i < instruction.sources(); ++i) {
    const Row& value = warp.row(instruction.source(i));
    const Row& shadow = warp.shadow(instruction.source(i));
    for (int lane = 0; lane < kLanes; ++lane) settled[lane] |= ~nonzero_bytes((value[lane] ^ absorbing) | shadow[lane]);
  }
  return settled;
}

// `any` is the union of the sources' shadows.
void propagate(Warp& warp, const Instruction& instruction, const Row& any) {
  Row origin = kZeroRow;
  for (size_t i = 0; i < instruction.sources(); ++i) {
    const Row& shadow = warp.shadow(instruction.source(i));
    for (int lane = 0; lane < kLanes; ++lane) origin[lane] = std::max(origin[lane], spread(shadow[lane]));
  }
  std::array<Row, 2> tainted;
  TPCHECK_ASSERT(instruction.results <= tainted.size());
  const auto taint = [&](auto bytes_of_lane) { tainted[1] = tainted[0] = make_row(bytes_of_lane); };
  switch (instruction.tracking) {
    case Tracking::Across: origin = uniform_row(origin[first_lane(nonzero_lanes(any) & warp.active)]); [[fallthrough]];
    case Tracking::Mix: taint([](int) { return UINT32_MAX; }); break;
    case Tracking::Halves:
      taint([&](int lane) { return ((any[lane] & 0xffff) != 0 ? 0xffff : 0) | (any[lane] > 0xffff ? 0xffff0000 : 0); });
      break;
    case Tracking::Bytes: taint([&](int lane) { return nonzero_bytes(any[lane]); }); break;
    case Tracking::And:
    case Tracking::Or: {
      const Row settled = settled_bytes(warp, instruction);
      taint([&](int lane) { return nonzero_bytes(any[lane]) & ~settled[lane]; });
      break;
    }
    case Tracking::Moved: find_moved(warp, instruction, tainted.data()); break;
    case Tracking::Own: TPCHECK_UNREACHABLE();
  }
  const uint32_t width = instruction.short_results ? 0xffff : UINT32_MAX;
  for (size_t i = 0; i < instruction.results; ++i) {
    warp.write_shadow(instruction.result(i),
                      make_row([&](int lane) { return origin[lane] & tainted[i][lane] & width; }));
  }
}

void track(Warp& warp, const Instruction& instruction) {
  if (instruction.tracking == Tracking::Own) {
    for (size_t i = 0; i < instruction.sources(); ++i) {
      if (is_control(instruction, i))
        require_defined(warp, instruction, instruction.source(i), warp.active, "is used as an address");
    }
    return;
  }
  Row any = kZeroRow;
  for (size_t i = 0; i < instruction.sources(); ++i) {
    const Row& shadow = warp.shadow(instruction.source(i));
    for (int lane = 0; lane < kLanes; ++lane) any[lane] |= shadow[lane];
  }
  if ((nonzero_lanes(any) & warp.active) != 0) return propagate(warp, instruction, any);
  for (size_t i = 0; i < instruction.results; ++i) warp.write_shadow(instruction.result(i), kZeroRow);
}

}  // namespace

void start_tracking(Warp& warp) {
  if (warp.tracking) return;
  warp.tracking = true;
  warp.track = vectorized<track>();
  warp.shadows.assign(Warp::kScratchRows + warp.registers.size(), kZeroRow);
  warp.select_frame(warp.frame);
}

uint8_t note_origin(Warp& warp, const Instruction& instruction, int lane, const std::function<void(Origin&)>& describe,
                    bool of_race) {
  start_tracking(warp);
  std::vector<Origin>& origins = warp.cluster->origins;
  const auto known = std::find_if(origins.begin(), origins.end(), [&](const Origin& origin) {
    return origin.instruction == &instruction && origin.race.has_value() == of_race;
  });
  const size_t index = known - origins.begin();
  if (index == kMaxOrigins) return kCopied;
  if (known == origins.end()) {
    origins.push_back({&instruction, &warp.blamed(instruction, lane)});
    describe(origins.back());
  }
  return kFirstOrigin + index;
}

[[gnu::noinline]] void report_undefined(const Warp& warp, const Instruction& instruction, int lane, uint32_t shadow,
                                        std::string_view use, std::string_view object) {
  Cluster& cluster = *warp.cluster;
  if (cluster.launch.suspect) return;
  const uint8_t byte = spread(shadow);
  const Origin* origin = byte >= kFirstOrigin ? &cluster.origins[byte - kFirstOrigin] : nullptr;
  if (origin != nullptr && origin->race) throw Fault{*origin->race};
  if (cluster.worker.waives(FindingKind::Uninitialized,
                            origin != nullptr ? *origin->blamed : warp.blamed(instruction, lane)))
    return;
  if (origin == nullptr)
    warp.fault(instruction, lane, FindingKind::Uninitialized, fmt::format("an undefined value {}{}", use, object));
  Finding finding = warp.finding(instruction, lane, FindingKind::Uninitialized,
                                 fmt::format("{}; the value {}{} at {}", origin->description, use, object,
                                             to_string(warp.locate(instruction, lane))));
  finding.source = warp.kernel->location_of(*origin->blamed);
  finding.tensor = origin->tensor;
  if (origin->unwritten == nullptr || cluster.worker.footprint != nullptr) throw Fault{finding};
  // What follows computes with rubbish, and may never end.
  cluster.launch.suspect = {finding, origin->unwritten->name, origin->unwritten->is_global()};
  cluster.launch.budget = std::min(cluster.launch.budget, kWorkAfterSuspect);
  cluster.work_limit = std::min(cluster.work_limit, cluster.tally.work + kWorkAfterSuspect);
  cluster.next_look = std::min(cluster.next_look, cluster.work_limit);
}

void require_defined(const Warp& warp, const Instruction& instruction, Slot slot, Lanes lanes, const char* use) {
  if (!warp.tracking) return;
  const Row& shadow = warp.shadow(slot);
  const Lanes undefined = nonzero_lanes(shadow) & lanes;
  if (undefined != 0) report_undefined(warp, instruction, first_lane(undefined), shadow[first_lane(undefined)], use);
}

namespace {

bool only_computes(const Instruction& instruction) {
  return instruction.only_watches ||
         (instruction.flow == Flow::Next && instruction.tracking != Tracking::Own && instruction.results != 0);
}

// The ways from a branch, up to where they meet.
struct Fork {
  uint32_t meeting = 0;
  std::vector<const Instruction*> computations;
};

// Nothing if one of them loops, or does more than compute.
std::optional<Fork> fork_at(const Kernel& kernel, const Instruction& branch) {
  Fork fork;
  std::set<uint32_t> ahead = {static_cast<uint32_t>(&branch - kernel.code.data())};
  do {
    const uint32_t pc = ahead.extract(ahead.begin()).value();
    const Instruction& instruction = kernel.code[pc];
    const bool branches = instruction.flow == Flow::Branch;
    if (branches ? instruction.immediate <= pc : !only_computes(instruction)) return std::nullopt;
    if (branches) ahead.insert(instruction.immediate);
    if (!branches) fork.computations.push_back(&instruction);
    if (!branches || instruction.guard) ahead.insert(pc + 1);
  } while (ahead.size() > 1);
  fork.meeting = *ahead.begin();
  return fork;
}

// In the active lanes.
void spoil_results(Warp& warp, const Instruction& instruction, const Row& guard) {
  for (size_t i = 0; warp.active != 0 && i < instruction.results; ++i) {
    warp.write_shadow(instruction.result(i), make_row([&](int lane) { return spread(guard[lane]); }));
  }
}

}  // namespace

Lanes skip_undefined_fork(Warp& warp, const Instruction& branch, Lanes lanes) {
  const Row guard = warp.shadow(branch.guard);
  warp.active = nonzero_lanes(guard) & lanes;
  const std::optional<Fork> fork = warp.active != 0 ? fork_at(*warp.kernel, branch) : std::nullopt;
  if (!fork) return 0;
  for (const Instruction* instruction : fork->computations) spoil_results(warp, *instruction, guard);
  warp.add({fork->meeting, warp.frame, warp.active});
  return warp.active;
}

Lanes lanes_with_undefined_guard(Warp& warp, const Instruction& instruction, Lanes lanes) {
  if (!only_computes(instruction)) {
    require_defined(warp, instruction, instruction.guard, lanes, "decides a branch");
    return 0;
  }
  const Row guard = warp.shadow(instruction.guard);
  warp.active = nonzero_lanes(guard) & lanes;
  spoil_results(warp, instruction, guard);
  return warp.active;
}

}  // namespace tpcheck::ptx
