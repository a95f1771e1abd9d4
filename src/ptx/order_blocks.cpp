#include <algorithm>
#include <set>

#include "ptx/passes.h"

namespace tpcheck::ptx {
namespace {

struct BasicBlock {
  uint32_t begin = 0;
  uint32_t end = 0;
  bool falls_through = false;
  std::vector<uint32_t> successors;  // Without the edges that close loops, once those are found.
  std::vector<uint32_t> predecessors;
  std::vector<uint32_t> latches;  // Blocks that close a loop by branching to this one.
  int depth = 0;                  // The loops that hold it, but for one that it heads.
};

bool ends_block(const Instruction& instruction) {
  return instruction.flow == Flow::Branch || instruction.flow == Flow::BranchTable ||
         instruction.flow == Flow::Return || instruction.flow == Flow::Exit;
}

std::vector<BasicBlock> find_blocks(Kernel& kernel, uint32_t entry) {
  std::set<uint32_t> starts = {entry, static_cast<uint32_t>(kernel.code.size())};
  for (uint32_t pc = entry; pc < kernel.code.size(); ++pc) {
    if (ends_block(kernel.code[pc])) starts.insert(pc + 1);
    for_each_target(kernel, kernel.code[pc], [&](int64_t target) { starts.insert(target); });
  }
  const std::vector<uint32_t> bounds(starts.begin(), starts.end());
  std::vector<BasicBlock> blocks;
  for (uint32_t i = 0; i + 1 < bounds.size(); ++i) {
    Instruction& last = kernel.code[bounds[i + 1] - 1];
    BasicBlock block = {bounds[i], bounds[i + 1], !ends_block(last) || last.guard};
    if (block.falls_through) block.successors.push_back(i + 1);
    for_each_target(kernel, last, [&](int64_t target) {
      block.successors.push_back(std::lower_bound(bounds.begin(), bounds.end(), target) - bounds.begin());
    });
    blocks.push_back(std::move(block));
  }
  return blocks;
}

// A search in depth, in which an edge to a block that is still open closes a loop. It never reaches dead code.
void find_loops(std::vector<BasicBlock>& blocks) {
  enum class Visit { New, Open, Closed };
  std::vector<Visit> visits(blocks.size(), Visit::New);
  std::vector<std::pair<uint32_t, size_t>> path = {{0, 0}};  // Blocks, and the next successor of each.
  while (!path.empty()) {
    const auto [from, next] = path.back();
    std::vector<uint32_t>& successors = blocks[from].successors;
    visits[from] = next < successors.size() ? Visit::Open : Visit::Closed;
    if (visits[from] == Visit::Closed) {
      path.pop_back();
    } else if (const uint32_t to = successors[next]; visits[to] == Visit::Open) {
      blocks[to].latches.push_back(from);
      successors.erase(successors.begin() + next);
    } else {
      blocks[to].predecessors.push_back(from);
      ++path.back().second;
      if (visits[to] == Visit::New) path.emplace_back(to, 0);
    }
  }
}

// A loop is what reaches its latches without passing its header.
void measure_depths(std::vector<BasicBlock>& blocks) {
  std::vector<uint32_t> last_header(blocks.size(), UINT32_MAX);
  for (uint32_t header = 0; header < blocks.size(); ++header) {
    last_header[header] = header;
    for (std::vector<uint32_t> open = blocks[header].latches; !open.empty();) {
      const uint32_t member = open.back();
      open.pop_back();
      if (last_header[member] == header) continue;
      last_header[member] = header;
      ++blocks[member].depth;
      open.insert(open.end(), blocks[member].predecessors.begin(), blocks[member].predecessors.end());
      open.insert(open.end(), blocks[member].latches.begin(), blocks[member].latches.end());
    }
  }
}

// A topological order that prefers deeper blocks, and then the order of the source.
std::vector<uint32_t> choose_order(std::vector<BasicBlock>& blocks) {
  std::vector<uint32_t> order;
  for (std::set<std::pair<int, uint32_t>> ready = {{0, 0}}; !ready.empty();) {
    order.push_back(ready.extract(ready.begin()).value().second);
    for (const uint32_t next : blocks[order.back()].successors) {
      blocks[next].predecessors.pop_back();
      if (blocks[next].predecessors.empty()) ready.emplace(-blocks[next].depth, next);
    }
  }
  return order;
}

}  // namespace

void order_blocks(Kernel& kernel, const Function& function) {
  std::vector<BasicBlock> blocks = find_blocks(kernel, function.entry);
  find_loops(blocks);
  measure_depths(blocks);
  const std::vector<uint32_t> order = choose_order(blocks);

  std::vector<Instruction> code;
  code.reserve(kernel.code.size() - function.entry + order.size());
  std::vector<uint32_t> moved_to(kernel.code.size() - function.entry);
  for (size_t i = 0; i < order.size(); ++i) {
    const BasicBlock& block = blocks[order[i]];
    moved_to[block.begin - function.entry] = function.entry + code.size();
    std::move(kernel.code.begin() + block.begin, kernel.code.begin() + block.end, std::back_inserter(code));
    if (block.falls_through && (i + 1 == order.size() || order[i + 1] != order[i] + 1)) {
      code.push_back({.flow = Flow::Branch, .statement = code.back().statement, .immediate = block.end});
    }
  }
  kernel.code.resize(function.entry);
  for (Instruction& instruction : code) {
    for_each_target(kernel, instruction, [&](int64_t& target) { target = moved_to[target - function.entry]; });
    kernel.code.push_back(std::move(instruction));
  }
}

}  // namespace tpcheck::ptx
