#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/finding.h"
#include "ptx/kernel.h"
#include "ptx/memory.h"
#include "ptx/races/ordering.h"
#include "ptx/waiting.h"

namespace tpcheck::ptx {

class Block;
class Cluster;

// Thrown to end a launch.
struct Fault {
  Finding finding;
};

// Lanes of a warp that are at the same instruction, in the same frame.
struct Group {
  enum class State : uint8_t {
    Ready,
    Yielded,    // It may be spinning, so the others go first.
    Gathering,  // At a collective instruction, until the lanes that it names arrive.
    AtBarrier,
  };
  uint32_t pc = 0;
  uint32_t frame = 0;  // Its first row in the warp's registers.
  Lanes lanes = 0;
  State state = State::Ready;
};

struct Warp {
  static constexpr uint32_t kScratchRows = 32;

  Row& row(Slot slot) const { return banks[static_cast<int>(slot.bank())][slot.index()]; }
  // One lane's 64 bits, from two sources.
  uint64_t wide(const Instruction& instruction, size_t first_source, int lane) const {
    return uint64_t{row(instruction.source(first_source + 1))[lane]} << 32 |
           row(instruction.source(first_source))[lane];
  }
  void write(Slot slot, const Row& value) const { assign(row(slot), value, active); }

  // Shadows exist only once the warp is `tracking`.
  const Row& shadow(Slot slot) const {
    const Row* bank = shadow_banks[static_cast<int>(slot.bank())];
    return bank != nullptr ? bank[slot.index()] : kZeroRow;
  }
  Row& writable_shadow(Slot slot) const { return shadow_banks[static_cast<int>(slot.bank())][slot.index()]; }
  void write_shadow(Slot slot, const Row& value) const { assign(writable_shadow(slot), value, active); }

  // Puts its threads at the kernel's start.
  void start(Lanes threads);
  // Runs until every lane has exited, is waiting or has yielded.
  void run();
  // Points the banks at a frame.
  void select_frame(uint32_t first_row);
  // Prepares the selected frame and the local memory from `local_begin` on, for the active lanes.
  void enter(const Function& function, const Row& local_begin);
  // Adds a group, or joins it to one at the same place.
  void add(Group group);
  bool has_group(Group::State state) const { return std::ranges::find(groups, state, &Group::state) != groups.end(); }
  // Notes an instruction in a loop that may be waiting for another thread.
  void poll(const Instruction& instruction, bool of_memory = true);

  // A finding at `instruction` that names the thread. `fault` throws it.
  Finding finding(const Instruction& instruction, int lane, FindingKind kind, const std::string& message) const;
  [[noreturn]] void fault(const Instruction& instruction, int lane, FindingKind kind, const std::string& message,
                          const std::string& tensor = {}) const;
  // The instruction on the user's line: this one, or the call which led to it.
  const Instruction& blamed(const Instruction& instruction, int lane) const {
    return frame == 0 ? instruction : caller_of(instruction, lane);
  }
  const Instruction& caller_of(const Instruction& instruction, int lane) const;
  Location locate(const Instruction& instruction, int lane) const {
    return kernel->location_of(blamed(instruction, lane));
  }

  std::array<Row*, 4> banks{};
  Lanes active = 0;  // The lanes that execute the current instruction.
  Lanes alive = 0;
  bool polled = false;      // Since it last yielded.
  bool tracking = false;    // It has read an undefined value.
  Handler track = nullptr;  // Then this updates the shadows before each instruction.
  Cluster* cluster = nullptr;
  Block* block = nullptr;
  const Kernel* kernel = nullptr;
  uint32_t index = 0;
  uint32_t frame = 0;
  std::array<Row*, 4> shadow_banks{};
  std::vector<Group> groups;

  // Frames at one depth share rows even when they belong to different functions, for their lanes differ.
  std::vector<Row> registers;
  std::vector<Row> shadows;  // Of the scratch rows, then of the registers.
  std::vector<Row> specials;
  LocalMemory local;

  std::array<Row, 3> thread_index;
  Knowledge knowledge;
  std::optional<int> issuer;  // The thread that started a bulk copy, while the lanes stand for its pieces.
  const Instruction* last_poll = nullptr;
  Waiting waiting;
  uint32_t cluster_phase = 0;  // How many phases of the cluster's barrier must end before its wait does.
  uint64_t clock = 0;
};

// The steps of calls, for the active lanes. Each adds the groups that continue.
void call(Warp& warp, const Instruction& instruction, uint32_t pc);
void return_from_call(Warp& warp, const Instruction& instruction);

}  // namespace tpcheck::ptx
