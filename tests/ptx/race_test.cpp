#include <tbb/global_control.h>

#include "tests/ptx/rig.h"

namespace tpcheck::test {
namespace {

struct Subject {
  std::string kernel;
  uint32_t blocks;
  int omissions;
  FindingKind kind = FindingKind::Race;
};

const std::filesystem::path kSource = source_dir() / "tests/ptx/kernels/races.cu";

std::vector<Finding> findings_of(const std::string& module, const Subject& subject, int omit, uint64_t seed,
                                 const ptx::Waivers& waivers = {}) {
  Rig rig(seed);
  rig.machine.waive(waivers);
  const size_t count = 64 * (subject.blocks + 1);
  return rig.launch(compiled(module), subject.kernel, shape(subject.blocks, 64), rig.input(counting<int>(count)),
                    rig.input(std::vector<int>(count)), rig.output<int>(count), omit);
}

std::set<int> marked_lines(const std::string& kernel, int omit) {
  std::istringstream text(read_file(kSource));
  std::set<int> lines;
  int number = 0;
  for (std::string line; ++number, std::getline(text, line);) {
    if (contains(line, fmt::format(" {} {}", kernel, omit))) lines.insert(number);
  }
  return lines;
}

TEST_CASE("synchronised kernels raise no alarm, and each omission names both lines", "[ptx]") {
  const std::vector<Subject> subjects = {
      {"reverse", 1, 2},
      {"warp_exchange", 1, 2},
      {"relay", 1, 1},
      {"neighbouring_bytes", 1, 1},
      {"same_value", 2, 1},
      {"whole_grid", 3, 1},
      {"dropped_values", 1, 2},
      {"late_write", 2, 1},
      {"across_blocks", 2, 1},
      {"in_place", 2, 1},
      {"last_block", 5, 3},
      {"lock", 3, 1},
      {"chain", 80, 1},
      {"histogram", 2, 2},
      {"scoped_atomic", 2, 1},
      {"swap_loop", 2, 0},
      {"staged", 1, 3},
      {"named_barriers", 1, 1},
      {"early_arrival", 1, 1},
      {"library_barrier", 1, 1},
      {"own_copy", 1, 1},
      {"atomic_sum", 3, 1},
      {"reset_sum", 2, 1},
      {"watchful_work", 1, 0},
      {"long_wait", 1, 0},
      {"missing_arrival", 2, 1, FindingKind::Deadlock},
      {"counted_tries", 2, 1, FindingKind::Deadlock},
      {"crossed_barriers", 1, 1, FindingKind::Deadlock},
      {"kept_lock", 2, 1, FindingKind::Deadlock},
  };
  const std::string module = GENERATE("races", "races_debug");
  for (const Subject& subject : subjects) {
    for (int omit = 0; omit <= subject.omissions; ++omit) {
      int finders = 0;
      for (const uint64_t seed : {0, 1, 2, 3}) {
        CAPTURE(module, subject.kernel, omit, seed);
        for (const Finding& finding : findings_of(module, subject, omit, seed)) {
          INFO(finding.message);
          ++finders;
          CHECK(omit != 0);
          CHECK(finding.kind == subject.kind);
          CHECK(marked_lines(subject.kernel, omit).contains(finding.source.line));
          for (const int line : marked_lines(subject.kernel, omit))
            CHECK(contains(finding.message, fmt::format("races.cu:{}", line)));
        }
      }
      CAPTURE(module, subject.kernel, omit);
      CHECK(finders == (omit == 0 ? 0 : 4));
    }
  }
}

TEST_CASE("a race between far blocks is found on any number of threads", "[ptx]") {
  // The last block writes the word that block `victim` wrote.
  const ptx::Module module(kernel_text(R"(
    ld.u32 %r3, [%in]; mov.u32 %r4, %nctaid.x; sub.u32 %r4, %r4, 1; setp.eq.u32 %p0, %r0, %r4; selp.u32 %r3, %r3, %r0, %p0;
    mov.u32 %r5, 0;
    AGAIN: add.u32 %r5, %r5, 1; setp.lt.u32 %p1, %r5, 300; @%p1 bra AGAIN;
    mul.wide.u32 %x0, %r3, 4; add.u64 %x0, %x0, %out; st.u32 [%x0], %r0;)"),
                           "test.ptx");
  const int victim = GENERATE(0, 700, 998, 999);
  for (const int threads : {1, 2}) {
    const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
    Rig rig;
    const auto findings = rig.launch(module, "k", shape(1000, 32), rig.input<int>({victim}), rig.output<int>(1000));
    REQUIRE(findings.size() == (victim == 999 ? 0 : 1));
    if (victim != 999) CHECK(contains(findings[0].details.back().second, fmt::format("block ({}, 0, 0)", victim)));
  }
}

TEST_CASE("a kernel that only repeats itself, or takes too much memory, stops with the cause", "[ptx]") {
  const auto fault = [](const std::string& body, const std::string& declarations) {
    Rig rig;
    return rig.fault(ptx::Module(kernel_text(body, declarations), "test.ptx"), "k", shape(3, 64), rig.input<int>({0}),
                     rig.output<int>(1));
  };
  CHECK(fault("AGAIN: ld.u32 %r0, [%in]; setp.eq.u32 %p0, %r0, 0; @%p0 bra AGAIN;", "").kind == FindingKind::Deadlock);
  CHECK(contains(fault("st.u8 [a], 1; st.u8 [b], 1;", ".global .b8 a[2000000000], b[2000000000];").message,
                 "take 4000000000 bytes"));
}

TEST_CASE("a kernel may ask where it runs, and give hints to the cache", "[ptx]") {
  Rig rig;
  rig.run(ptx::Module(kernel_text(R"(
    applypriority.global.L2::evict_normal [%in], 128; discard.global.L2 [%in], 128;
    mov.u32 %r0, %smid; mov.u32 %r1, %nsmid; setp.ge.u32 %p0, %r0, %r1; @%p0 trap;
    mov.u32 %r0, %warpid; mov.u32 %r1, %nwarpid; setp.ge.u32 %p0, %r0, %r1; @%p0 trap;)"),
                      "test.ptx"),
          "k", shape(200, 1024), rig.input(std::vector<int>(32)), rig.output<int>(1));
}

TEST_CASE("a long loop over one volatile value is no wait", "[ptx]") {
  Rig rig;
  const uint64_t out = rig.output<int>(1);
  rig.run(ptx::Module(kernel_text(R"(mov.u32 %r0, 0; mov.u32 %r1, 0;
    AGAIN: ld.volatile.u32 %r2, [%in]; add.u32 %r0, %r0, %r2; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 20000; @%p0 bra AGAIN;
    st.u32 [%out], %r0;)"),
                      "test.ptx"),
          "k", shape(1, 32), rig.input<int>({3}), out);
  CHECK(rig.read<int>(out)[0] == 60000);
}

TEST_CASE("a waiver at either line lets the launch go on, and waives nothing else", "[ptx]") {
  const std::set<int> lines = marked_lines("warp_exchange", 1);
  const auto waiving = [](FindingKind waived, int line) {
    return findings_of("races", {"reverse", 1}, 2, 0,
                       [=](FindingKind kind, const Location& place) { return kind == waived && place.line == line; });
  };
  for (const int line : marked_lines("reverse", 2)) {
    CHECK(waiving(FindingKind::Race, line).empty());
    CHECK(waiving(FindingKind::OutOfBounds, line).size() == 1);
  }
  CHECK(waiving(FindingKind::Race, *lines.begin()).size() == 1);
}

TEST_CASE("a waiver lets a block reach the shared memory of one that has exited", "[ptx]") {
  const ptx::Module module(kernel_text(R"(
    setp.eq.u32 %p0, %r0, 0; @%p0 exit; mapa.shared::cluster.u32 %r3, word, 0; st.shared::cluster.u32 [%r3], 1;)",
                                       ".shared .u32 word;"),
                           "test.ptx");
  const bool waives = GENERATE(false, true);
  Rig rig;
  rig.machine.waive([=](FindingKind, const Location&) { return waives; });
  ptx::LaunchShape pair = shape(2, 1);
  pair.cluster = pair.grid;
  CHECK(rig.launch(module, "k", pair, rig.input<int>({0}), rig.output<int>(1)).size() == (waives ? 0 : 1));
}

TEST_CASE("a waived read out of bounds gives an undefined value, and gaps are poisoned", "[ptx]") {
  const auto run = [](const std::string& body, bool waives) {
    Rig rig;
    if (waives) rig.machine.waive([](FindingKind kind, const Location&) { return kind == FindingKind::OutOfBounds; });
    const std::vector<std::pair<size_t, size_t>> gaps = {{4, 8}};
    const uint64_t in = rig.input<int>({1, 2, 3, 4});
    const uint64_t out = rig.output<int>(4);
    rig.machine.add_gaps(in, gaps);
    rig.machine.add_gaps(out, gaps);
    rig.machine.forget(out);
    const auto findings = rig.launch(ptx::Module(kernel_text(body), "test.ptx"), "k", shape(1, 1), in, out);
    return findings.empty() ? "" : std::string(name_of(findings[0].kind));
  };
  CHECK(run("ld.u32 %r0, [%in+16];", false) == "out-of-bounds");
  CHECK(run("ld.u32 %r0, [%in+16]; st.u32 [%out+16], %r1;", true).empty());
  CHECK(run("ld.u32 %r0, [%in+16]; st.u32 [%out], %r0;", true) == "uninitialized");
  CHECK(run("ld.v2.u32 {%r0, %r1}, [%in]; st.u32 [%out], %r0;", false).empty());
  CHECK(run("ld.v2.u32 {%r0, %r1}, [%in]; st.u32 [%out], %r1;", false) == "uninitialized");
  CHECK(run("st.v2.u32 [%out], {%r0, %r1};", false) == "out-of-bounds");
}

}  // namespace
}  // namespace tpcheck::test
