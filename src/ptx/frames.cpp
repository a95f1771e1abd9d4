#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "numeric/vectorized.h"
#include "ptx/cluster.h"

// Calls and returns. Arguments and results travel through local memory.
namespace tpcheck::ptx {
namespace {

constexpr uint32_t kMaxRows = 1 << 18;  // 32 MiB of registers for a warp.

void copy_local(Warp& warp, const Row& to_frame, const std::vector<Extent>& to, const Row& from_frame,
                const std::vector<Extent>& from) {
  uint8_t* const data = warp.local.data.data();
  uint8_t* const shadow = warp.local.shadow.data();
  for (size_t i = 0; i < to.size(); ++i) {
    // Parameters start at a multiple of the piece and fill their last one.
    for (uint32_t offset = 0; offset < std::min(to[i].size, from[i].size); offset += LocalMemory::kPiece) {
      for_each_lane(warp.active, [&](int lane) {
        const uint32_t target = LocalMemory::index(to_frame[lane] + to[i].offset + offset, lane);
        const uint32_t source = LocalMemory::index(from_frame[lane] + from[i].offset + offset, lane);
        std::memcpy(data + target, data + source, LocalMemory::kPiece);
        std::memcpy(shadow + target, shadow + source, LocalMemory::kPiece);
      });
    }
  }
}

void prepare_registers(Warp& warp, const Function& function, const Row& local_begin) {
  std::vector<Row>& registers = warp.registers;
  if (const size_t rows = warp.frame + function.rows; registers.size() < rows) {
    warp.cluster->worker.take_memory((rows - registers.size()) * sizeof(Row));
    registers.resize(rows, kZeroRow);
  }
  if (warp.tracking) warp.shadows.resize(Warp::kScratchRows + registers.size());
  warp.select_frame(warp.frame);
  // All ones is a NaN in every float type, so a sum that was never started spoils its result.
  for (const uint32_t i : function.unwritten_rows) {
    warp.write({Bank::Frame, i}, uniform_row(UINT32_MAX));
    if (warp.tracking) warp.write_shadow({Bank::Frame, i}, kZeroRow);
  }
  for (uint32_t i = 0; warp.tracking && i < kFrameHeader; ++i) warp.write_shadow({Bank::Frame, i}, kZeroRow);
  warp.write(kLocalBegin, local_begin);
  warp.write(kLocalEnd, make_row([&](int lane) { return local_begin[lane] + function.local_bytes; }));
}

}  // namespace

void Warp::enter(const Function& function, const Row& local_begin) {
  vectorized<prepare_registers>()(*this, function, local_begin);
  if (function.local_bytes == 0) return;
  for_each_lane(active, [&](int lane) {
    const uint32_t end = local_begin[lane] + function.local_bytes;
    if (const size_t size = align_up(end, LocalMemory::kPiece) * kLanes; local.data.size() < size) {
      cluster->worker.take_memory(2 * (size - local.data.size()));
      local.data.resize(size);
      local.shadow.resize(size);
    }
    for (uint32_t offset = local_begin[lane]; offset < end; offset += LocalMemory::kPiece) {
      std::memset(&local.shadow[LocalMemory::index(offset, lane)], kNeverWritten, LocalMemory::kPiece);
    }
  });
}

void call(Warp& warp, const Instruction& instruction, uint32_t pc) {
  const Kernel& kernel = *warp.kernel;
  const CallSite& site = kernel.calls[instruction.immediate];
  const uint32_t caller_frame = warp.frame;
  const Row low = warp.row(instruction.source(0));
  const Row high = warp.row(instruction.source(1));
  const Row caller_begin = warp.row(kLocalBegin);
  const Row caller_end = warp.row(kLocalEnd);
  for (Lanes rest = warp.active; rest != 0; rest &= ~warp.active) {
    const int lane = first_lane(rest);
    warp.select_frame(caller_frame);
    warp.active = rest & lanes_equal(low, low[lane]) & lanes_equal(high, high[lane]);
    const uint64_t address = uint64_t{high[lane]} << 32 | low[lane];
    const auto found = kernel.function_at.find(address);
    if (found == kernel.function_at.end()) {
      const FindingKind kind =
          address >> kWindowBits == kFunctionWindow ? FindingKind::Unsupported : FindingKind::Invalid;
      warp.fault(instruction, lane, kind,
                 fmt::format("a call through {:#x}, which is no function that this kernel defines or names", address));
    }
    const Function& callee = kernel.functions[found->second];
    if (callee.parameters.size() != site.arguments.size() || callee.results.size() < site.results.size()) {
      warp.fault(instruction, lane, FindingKind::Invalid, "a call does not match the function's parameters");
    }
    const Row begin =
        make_row([&](int i) { return (caller_end[i] + callee.local_alignment - 1) & -callee.local_alignment; });
    const uint32_t frame = caller_frame + kernel.functions[site.caller].rows;
    if (frame + callee.rows > kMaxRows || begin[lane] + callee.local_bytes > kMaxLocalBytes) {
      warp.fault(instruction, lane, FindingKind::Invalid, "the call stack overflows");
    }
    warp.frame = frame;
    warp.enter(callee, begin);
    warp.write(kReturnAddress, uniform_row(pc + 1));
    copy_local(warp, begin, callee.parameters, caller_begin, site.arguments);
    warp.add({callee.entry, frame, warp.active});
  }
}

void return_from_call(Warp& warp, const Instruction& instruction) {
  const Kernel& kernel = *warp.kernel;
  const Row& address = warp.row(kReturnAddress);
  for (Lanes rest = warp.active; rest != 0; rest &= ~warp.active) {
    const uint32_t pc = address[first_lane(rest)];
    warp.active = rest & lanes_equal(address, pc);
    const CallSite& site = kernel.calls[kernel.code[pc - 1].immediate];
    const uint32_t frame = warp.frame - kernel.functions[site.caller].rows;
    copy_local(warp, warp.registers[frame + kLocalBegin.index()], site.results, warp.row(kLocalBegin),
               kernel.functions[instruction.immediate].results);
    warp.add({pc, frame, warp.active});
  }
}

}  // namespace tpcheck::ptx
