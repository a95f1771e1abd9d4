#include <rapidcheck.h>

#include "tests/ptx/rig.h"

namespace tpcheck::test {
namespace {

constexpr int kMaskedThreads = 64;
constexpr int kCells = 320;  // They fill more than a page of the history.

// Each thread t of `threads` takes cell t + shift of shared memory.
struct Step {
  uint64_t threads;
  int shift;
  bool writes;
  bool follows_barrier;

  bool has(int thread) const { return (threads >> thread & 1) != 0; }
};

// Each thread's result is the sum of what it read. Cell c starts as c, and step s writes 1000 (s + 1) + t.
std::string kernel_of(const std::vector<Step>& steps) {
  std::string body = "mov.u32 %r3, cells; mad.lo.u32 %r3, %i, 4, %r3; mov.u32 %r4, 0; shl.b64 %x0, 1, %i;\n";
  for (int first = 0; first < kCells; first += kMaskedThreads)
    body += fmt::format("add.u32 %r5, %i, {}; st.shared.u32 [%r3 + {}], %r5;\n", first, 4 * first);
  body += "bar.sync 0;\n";
  for (size_t s = 0; s < steps.size(); ++s) {
    body += fmt::format("{}and.b64 %x1, %x0, {:#x}; setp.ne.u64 %p0, %x1, 0;\n",
                        steps[s].follows_barrier ? "bar.sync 0; " : "", steps[s].threads);
    body += steps[s].writes
                ? fmt::format("add.u32 %r5, %i, {}; @%p0 st.shared.u32 [%r3 + {}], %r5;\n", 1000 * (s + 1),
                              4 * steps[s].shift)
                : fmt::format("@%p0 ld.shared.u32 %r5, [%r3 + {}]; @%p0 add.u32 %r4, %r4, %r5;\n", 4 * steps[s].shift);
  }
  return kernel_text(body + "mad.wide.u32 %x1, %i, 4, %out; st.global.u32 [%x1], %r4;",
                     fmt::format(".shared .align 4 .b32 cells[{}];", kCells));
}

bool shares_a_cell(const Step& a, const Step& b) {
  for (int thread = 0; thread < kMaskedThreads; ++thread) {
    const int other = thread + a.shift - b.shift;
    if (a.has(thread) && other != thread && other >= 0 && other < kMaskedThreads && b.has(other)) return true;
  }
  return false;
}

bool read_races_with_write(const std::vector<Step>& steps) {
  for (size_t first = 0; first < steps.size(); ++first) {
    for (size_t second = first + 1; second < steps.size() && !steps[second].follows_barrier; ++second) {
      if (steps[first].writes != steps[second].writes && shares_a_cell(steps[first], steps[second])) return true;
    }
  }
  return false;
}

// Nothing if they depend on the order of the threads.
std::optional<std::vector<uint32_t>> sums_of(const std::vector<Step>& steps) {
  if (read_races_with_write(steps)) return std::nullopt;
  std::vector<uint32_t> cells = counting<uint32_t>(kCells);
  std::vector<bool> is_contested(kCells);
  std::map<int, int> writers;  // The first of each cell, since the last barrier.
  std::vector<uint32_t> sums(kMaskedThreads);
  for (size_t s = 0; s < steps.size(); ++s) {
    if (steps[s].follows_barrier) writers.clear();
    for (int thread = 0; thread < kMaskedThreads; ++thread) {
      if (!steps[s].has(thread)) continue;
      const int cell = thread + steps[s].shift;
      if (steps[s].writes) {
        const auto [writer, is_first] = writers.try_emplace(cell, thread);
        is_contested[cell] = !is_first && (is_contested[cell] || writer->second != thread);
        cells[cell] = 1000 * (s + 1) + thread;
      } else {
        if (is_contested[cell]) return std::nullopt;
        sums[thread] += cells[cell];
      }
    }
  }
  return sums;
}

Step drawn_step(int base) {
  const auto pick = []<class T>(std::vector<T> choices) { return *rc::gen::resize(100, rc::gen::elementOf(choices)); };
  return {pick(std::vector<uint64_t>{UINT64_MAX, 0xffff, 0xffffffff, 0xffffffff00000000, 0x5555555555555555,
                                     0x0f0f0f0f0f0f0f0f, 0x18000, 1, uint64_t{1} << 63}),
          base + pick(std::vector{0, 0, 0, 1, 4, 16, 31, 32, 33, 64}), pick(std::vector{false, true}),
          pick(std::vector{false, false, true})};
}

TEST_CASE("masked accesses to shared memory race exactly where the order of threads matters", "[ptx]") {
  int racy = 0;
  int clean = 0;
  REQUIRE(rc::check([&] {
    for (int round = 0; round < 20; ++round) {
      const int base = round % 2 == 0 ? 0 : 192;
      std::vector<Step> steps(2 + round % 5);
      for (Step& step : steps) step = drawn_step(base);
      const ptx::Module module(kernel_of(steps), "masked.ptx");
      Rig rig(round % 3);
      const uint64_t out = rig.output<uint32_t>(kMaskedThreads);
      const std::vector<Finding> findings = rig.launch(module, "k", shape(1, kMaskedThreads), out, out);
      const std::optional<std::vector<uint32_t>> sums = sums_of(steps);
      if (sums.has_value() != findings.empty()) RC_FAIL(kernel_of(steps));
      RC_ASSERT((sums ? rig.read<uint32_t>(out) == *sums : findings[0].kind == FindingKind::Race));
      ++(sums ? clean : racy);
    }
  }));
  CHECK(racy > 300);
  CHECK(clean > 300);
}

}  // namespace
}  // namespace tpcheck::test
