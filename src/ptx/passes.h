#pragma once

#include <span>
#include <vector>

#include "ptx/kernel.h"

// Passes over the function that has just been decoded, which is the end of the kernel's code.
namespace tpcheck::ptx {

// Calls `visit` with a reference to each place that the instruction may branch to.
template <typename F>
void for_each_target(Kernel& kernel, Instruction& instruction, F visit) {
  if (instruction.flow == Flow::Branch) visit(instruction.immediate);
  if (instruction.flow != Flow::BranchTable) return;
  for (int64_t& target : kernel.branch_tables[instruction.immediate]) visit(target);
}

// Gives the frame's rows their final numbers. Values that live within one straight run of code share rows, which keeps
// a frame in the cache. `temporary` marks rows that are always written before they are read.
void allocate_rows(Kernel& kernel, Function& function, const std::vector<bool>& temporary);

// Lays the code out so that only loops branch backward, and each loop comes before its exits. A warp runs its earliest
// lanes first, so lanes then meet wherever their paths do.
void order_blocks(Kernel& kernel, const Function& function);

// An atomic operation on floats whose result nothing reads only adds to a sum, and orders nothing. It must run before
// rows are shared.
void find_plain_sums(Kernel& kernel, const Function& function);

// Gives the instructions that access memory, and calls, the short numbers by which a Stamp names them, and notes what
// becomes of the values that they read.
void number_sites(Kernel& kernel);

}  // namespace tpcheck::ptx
