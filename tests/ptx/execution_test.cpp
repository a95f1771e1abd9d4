#include <tbb/global_control.h>

#include <algorithm>
#include <functional>

#include "tests/ptx/bodies.h"

// Whole kernels: their results, control flow and findings.
namespace tpcheck::test {
namespace {

constexpr int kThreads = 128;

Ints scrambled(size_t count) {
  Ints values = counting<int>(count);
  for (int& x : values) x = x * x * 7 % 1009;
  return values;
}

int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

TEST_CASE("compiled kernels compute what the host does", "[ptx]") {
  const Ints in = scrambled(2 * kThreads);
  // The `count` inputs from the start of the group of `size` that holds `i`.
  const auto group = [&](int i, int size, int count) {
    return Ints(in.begin() + i / size * size, in.begin() + i / size * size + count);
  };
  const auto sum = [](const Ints& values) { return std::accumulate(values.begin(), values.end(), 0); };
  const auto with_parity = [](const Ints& values, int odd) {
    return static_cast<int>(std::count_if(values.begin(), values.end(), [&](int x) { return x % 2 == odd; }));
  };
  const auto sorted = [](Ints values) {
    std::sort(values.begin(), values.end());
    return values;
  };
  const std::map<std::string, std::function<int(int)>> expected = {
      {"calls", [&](int i) { return i % 2 == 0 ? fibonacci(in[i] % 12) : in[i] % 12 * (in[i] % 12); }},
      {"collatz",
       [&](int i) {
         int steps = 32;
         for (int64_t n = in[i] + 1; n != 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
         return steps;
       }},
      {"spaces",
       [&](int i) {
         return 3 + Ints{(3 - in[i]) & 15, 1001, 100}[i % 3] + Ints{2, 3, 5, 7, -11}[in[i] % 5];
       }},
      {"block_sum", [&](int i) { return sum(group(i, kThreads, 100)); }},
      {"block_scan", [&](int i) { return sum(group(i, kThreads, i % kThreads + 1)); }},
      {"block_sort", [&](int i) { return sorted(group(i, kThreads, kThreads))[i % kThreads]; }},
      {"tiles", [&](int i) { return i / 8 % 2 == 0 ? sum(group(i, 8, 8)) : sorted(group(i, 8, 8))[7]; }},
      {"wide_tiles", [&](int i) { return sum(group(i, 64, 64)); }},
      {"votes",
       [&](int i) {
         return with_parity(group(i, kThreads, kThreads), 1) + 1000 * with_parity(group(i, 32, 32), in[i] % 2) + 100000;
       }},
      {"pipeline", [&](int i) { return in[i ^ (kThreads - 1)]; }},
      {"small_floats", [&](int i) { return 4 * (in[i] % 8) + 3 + std::max(in[i] % 8, 3); }},
      {"bytes",
       [&](int i) {
         const int x = in[i] % 100;
         return (127 << 24 | x << 16 | ((x - 1) & 255) << 8 | ((x - 2) & 255)) ^ (in[i] % 2 == 0 ? -1 : -256);
       }},
      {"padding",
       [&](int i) {
         return 7 + 2 * sum(tabulate(4, [&](int warp) { return in[i / kThreads * kThreads + 32 * warp]; }));
       }},
  };
  const std::string module = GENERATE("programs", "programs_debug");
  for (const auto& kernel : expected) {
    for (const uint64_t seed : {0, 1, 2, 3}) {
      INFO(module << " " << kernel.first << " seed " << seed);
      const Ints out = at_every_width([&] {
        Rig rig(seed);
        const uint64_t buffer = rig.output<int>(in.size());
        rig.run(compiled(module), kernel.first, shape(2, kThreads, kThreads * sizeof(int)), rig.input(in), buffer);
        return rig.read<int>(buffer);
      });
      CHECK(out == tabulate(2 * kThreads, kernel.second));
    }
  }
}

TEST_CASE("structs are passed by value, and threads are numbered in three dimensions", "[ptx]") {
  struct Arguments {
    char scale;
    uint64_t out;
    std::array<int, 3> offsets;
  };
  const ptx::Module& module = compiled(GENERATE("programs", "programs_debug"));
  Rig rig;
  const uint64_t out = rig.output<int>(6 * 45);
  rig.run(module, "by_value", {{1, 2, 3}, {5, 3, 3}}, int16_t{-7}, Arguments{2, out, {100, 200, 300}});
  CHECK(rig.read<int>(out) == tabulate(6 * 45, [](int i) { return -7 + 2 * i + 100 * (i % 3 + 1); }));
}

TEST_CASE("a parameter's address may be held in 32 bits", "[ptx]") {
  const ptx::Module module(kernel_text(R"({ .reg .b32 %short; .reg .b64 %wide, %first, %second;
    mov.b32 %short, in; ld.param.u64 %first, [%short];
    cvt.u64.u32 %wide, %short; cvta.param.u64 %wide, %wide; ld.u64 %second, [%wide];
    st.global.v2.u64 [%out], {%first, %second}; })"),
                           "k.ptx");
  Rig rig;
  const uint64_t out = rig.output<uint64_t>(2);
  rig.run(module, "k", shape(1, 1), uint64_t{77}, out);
  CHECK(rig.read<uint64_t>(out) == std::vector<uint64_t>{77, 77});
}

TEST_CASE("signatures give the parameters' sizes and which are pointers", "[ptx]") {
  const auto parameters = [](const std::string& module, const std::string& kernel) {
    std::string text;
    for (const ptx::KernelSignature& signature : compiled(module).kernels()) {
      if (signature.name != kernel) continue;
      for (const ptx::Parameter& each : signature.parameters)
        text += fmt::format("{}:{}/{}{} ", each.type, each.size, each.alignment, each.pointer ? "*" : "");
    }
    return text;
  };
  CHECK(parameters("programs", "by_value") == "u16:2/2 b8:32/8 ");
  CHECK(parameters("math", "singles") == "u64:8/8* u64:8/8* u32:4/4 ");
}

TEST_CASE("threads that spin let the others run", "[ptx]") {
  const ptx::Module& module = compiled(GENERATE("programs", "programs_debug"));
  Rig rig(GENERATE(0, 1, 2));
  const uint64_t count = rig.input(Ints{0});
  rig.run(module, "locked", shape(3, 70), rig.input(Ints{0}), count);
  CHECK(rig.read<int>(count) == Ints{210});
  const uint64_t out = rig.output<int>(5 * 64);
  rig.run(module, "grid_barrier", shape(5, 64), rig.input(Ints{0}), out);
  CHECK(rig.read<int>(out) == Ints(5 * 64, 5));
}

TEST_CASE("atomics lose no update, and the seed varies their order", "[ptx]") {
  struct Totals {
    uint64_t sum;
    double half_sum;
    int least;
    unsigned wrapped;
    uint32_t counts;
    float rounded_sum;
  };
  std::set<float> rounded_sums;
  for (uint64_t seed = 0; seed < 6; ++seed) {
    Rig rig(seed);
    const uint64_t buffer = rig.input(std::vector<Totals>(1));
    rig.run(compiled("programs"), "atomics", shape(4, 64), rig.input(counting<int>(256)), buffer);
    const Totals totals = rig.read<Totals>(buffer)[0];
    CHECK(totals.sum == uint64_t{32640} << 30);
    CHECK(totals.half_sum == 16320);
    CHECK(totals.least == -255);
    CHECK(totals.wrapped == 6);
    CHECK(totals.counts == 0x60005c00);  // 512 and 256.
    CHECK(rig.machine.choices().contains("order of atomics"));
    rounded_sums.insert(totals.rounded_sum);
  }
  CHECK(rounded_sums.size() > 1);
  CHECK(results_of(R"(
    red.global.add.v2.f32 [%in], {1.0, 2.0};
    bar.sync 0;
    ld.f32 %r1, [%in+4]; cvt.rni.s32.f32 %r0, %r1;)") == Ints(32, 64));
}

TEST_CASE("each fault is found, at the user's line", "[ptx]") {
  using Kind = FindingKind;
  const std::vector<std::tuple<std::string, Kind, std::string>> faults = {
      {"past_end", Kind::OutOfBounds, "4-byte read at offset 256 of x, which has 256 bytes"},
      {"before_start", Kind::OutOfBounds, "write at offset -4 of out"},
      {"in_header", Kind::OutOfBounds, "offset 256 of x"},
      {"null_pointer", Kind::OutOfBounds, "offset 8 from a null pointer"},
      {"shared_overrun", Kind::OutOfBounds, "offset 252 of shared variable first"},
      {"dynamic_overrun", Kind::OutOfBounds, "offset 16 of dynamic shared memory"},
      {"local_overrun", Kind::OutOfBounds, "local memory"},
      {"misaligned", Kind::Misaligned, "not a multiple of 8"},
      {"writes_input", Kind::Invalid, "read-only"},
      {"reads_output", Kind::Uninitialized, "byte 0 of out, which nothing has written"},
      {"accumulates", Kind::Uninitialized, "byte 0 of out"},
      {"unwritten_shared", Kind::Uninitialized, "byte 252 of shared variable tile"},
      {"undefined_index", Kind::Uninitialized, "used as an address"},
      {"undefined_branch", Kind::Uninitialized, "decides a branch"},

      {"exited_lane", Kind::Uninitialized, "lane 19 shuffles from lane 20"},
      {"missing_lanes", Kind::Deadlock, "threads of its warp"},
      {"asserts", Kind::Invalid, "`in[threadIdx.x] < 40` failed"},
      {"traps", Kind::Invalid, "trapped"},
      {"endless", Kind::Unsupported, "budget"},
  };
  const std::filesystem::path source = source_dir() / "tests/ptx/kernels/faults.cu";
  const std::string text = read_file(source);
  const std::string module = GENERATE("faults", "faults_debug");
  const Ints in = counting<int>(64);
  for (const auto& [kernel, kind, message] : faults) {
    INFO(module << " " << kernel);
    Rig rig;
    rig.machine.set_budget(1'000'000);
    const uint64_t x = rig.machine.add_read_only("x", std::as_bytes(std::span(in)));
    const Finding finding = rig.fault(compiled(module), kernel, shape(1, 64, 16), x, rig.output<int>(64));
    INFO(finding.message);
    CHECK(finding.kind == kind);
    CHECK(contains(finding.message, message));
    CHECK(finding.source.file == source.string());
    CHECK(finding.source.line == 1 + std::count(text.begin(), text.begin() + text.find("// " + kernel + "\n"), '\n'));
  }
}

TEST_CASE("a finding names the buffer, block and thread, and the PTX line where there is no other", "[ptx]") {
  const Finding finding = fault_of("mad.wide.u32 %in, %i, 8, %in;\nld.global.u32 %r0, [%in];", 64);
  CHECK(to_string(finding.source) == "test.ptx:11");
  CHECK(finding.tensor == "in");
  const std::map<std::string, std::string> details(finding.details.begin(), finding.details.end());
  CHECK(details.at("block") == "(0, 0, 0)");
  CHECK(details.at("thread") == "(32, 0, 0)");
}

TEST_CASE("a loop that waits for the clock ends", "[ptx]") {
  CHECK(results_of(R"(
    mov.u64 %x0, %clock64; add.u64 %x0, %x0, 1000000;
    L: mov.u64 %x1, %clock64; setp.lt.u64 %p0, %x1, %x0; @%p0 bra L;
    mov.u32 %r0, 1;)") == Ints(32, 1));
}

TEST_CASE("lanes diverge and meet again", "[ptx]") {
  SECTION("after a branch whose block lies beyond the place where they meet") {
    CHECK(results_of(R"(
      setp.lt.u32 %p0, %i, 5; @%p0 bra COLD;
      JOIN: activemask.b32 %r0; bra END;
      COLD: add.u32 %r3, %i, 1; bra JOIN;
      END:)") == Ints(32, -1));
  }
  SECTION("after a loop that they leave at different times") {
    CHECK(results_of(R"(
      mov.u32 %r1, 0; bra HEAD;
      AFTER: activemask.b32 %r0; bra END;
      HEAD: setp.ge.u32 %p0, %r1, %i; @%p0 bra AFTER;
      add.u32 %r1, %r1, 1; bra HEAD;
      END:)") == Ints(32, -1));
  }
  SECTION("in different copies of a shuffle") {
    CHECK(results_of(R"(
      setp.lt.u32 %p0, %i, 16; add.u32 %r1, %i, 100; @%p0 bra LOW;
      shfl.sync.bfly.b32 %r0, %r1, 16, 31, -1; bra END;
      LOW: shfl.sync.bfly.b32 %r2, %i, 16, 31, -1; neg.s32 %r0, %r2;
      END:)") == tabulate(32, [](int i) { return i < 16 ? -(i + 116) : i - 16; }));
  }
  SECTION("through a table of targets") {
    CHECK(results_of(R"(
      rem.u32 %r1, %i, 3;
      TARGETS: .branchtargets A, B, C;
      brx.idx %r1, TARGETS;
      A: mov.u32 %r0, 10; bra END;
      B: mov.u32 %r0, 20; bra END;
      C: activemask.b32 %r0; popc.b32 %r0, %r0;
      END:)") == tabulate(32, [](int i) { return i % 3 == 1 ? 20 : 10; }));
  }
}

TEST_CASE("shuffles respect segments", "[ptx]") {
  CHECK(results_of("shfl.sync.up.b32 %r0, %i, 3, 0x1800, -1;") ==
        tabulate(32, [](int i) { return i % 8 < 3 ? i : i - 3; }));
  CHECK(results_of("shfl.sync.down.b32 %r0|%p0, %i, 3, 0x181f, -1; @!%p0 mov.u32 %r0, -1;") ==
        tabulate(32, [](int i) { return i % 8 > 4 ? -1 : i + 3; }));
  CHECK(results_of("shfl.sync.idx.b32 %r0, %i, 10, 0x181f, -1;") == tabulate(32, [](int i) { return i / 8 * 8 + 2; }));
}

TEST_CASE("scopes, register parameters and initial values", "[ptx]") {
  CHECK(results_of(R"(
    mov.u32 %r0, 1;
    { .reg .b32 %r0; mov.u32 %r0, 50; bra L; L: }
    { .reg .v2 .b32 v; ld.const.v2.u32 v, [table+8]; bra L; mov.u32 %r0, 9; L: add.u32 %r0, %r0, v.x; add.u32 %r0, %r0, v.y; }
    call (%r0), twice, (%r0);)",
                   32, R"(.const .align 8 .u32 table[][2] = {{1}, {030, -0b11}};
    .func (.reg .b32 y) twice(.reg .b32 x) { add.u32 y, x, x; ret; })") == Ints(32, 44));
}

TEST_CASE("barriers count warps, and exited threads", "[ptx]") {
  CHECK(results_of(R"(
    .shared .b32 s;
    setp.lt.u32 %p0, %i, 32; mov.u32 %r0, 7; @%p0 bra CONSUME;
    st.shared.u32 [s], 7; bar.arrive 3, 64; bra END;
    CONSUME: bar.sync 3, 64; ld.shared.u32 %r0, [s];
    END:)",
                   64) == Ints(64, 7));
  CHECK(results_of(R"(
    mad.wide.u32 %x0, %i, 4, %out; st.u32 [%x0], 0;
    setp.ge.u32 %p0, %i, 40; @%p0 exit;
    bar.red.popc.u32 %r0, 0, !%p0;)",
                   96) == tabulate(96, [](int i) { return i < 40 ? 40 : 0; }));
  CHECK(fault_of("shr.u32 %r0, %i, 5; bar.sync %r0;", 64).kind == FindingKind::Deadlock);
  CHECK(fault_of("bar.sync 1, 96;", 64).kind == FindingKind::Deadlock);
  CHECK(fault_of("bar.sync 16;").kind == FindingKind::Invalid);
}

TEST_CASE("endless recursion overflows the stack", "[ptx]") {
  CHECK(contains(fault_of("call f;", 1, ".func f() { call f; ret; }").message, "stack overflows"));
}

TEST_CASE("results and findings do not depend on the number of threads", "[ptx]") {
  const std::string slow =
      "mov.u32 %r0, 0; L: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 2000; @%p0 bra L;\nmad.wide.u32 %x0, %i, 4, "
      "%out;\n";
  const std::string body = GENERATE(
      "st.u32 [%x0], %i;",                     // Independent blocks.
      "st.u32 [%x0], %i; st.u32 [%out], %i;",  // All write one place.
      "setp.ge.u32 %p1, %i, 32; @%p1 ld.u32 %r0, [%x0-128]; add.u32 %r0, %r0, 1; st.u32 [%x0], %r0;",  // A chain.
      "st.u32 [%x0], %i; setp.ge.u32 %p1, %i, 5000; @%p1 st.u32 [%in], %i;",  // Another buffer, late.
      "st.u32 [%x0], %i; setp.ge.u32 %p1, %i, 5000; @%p1 trap;");
  // The buffer is then several pieces of a snapshot, and all but the first blocks write its far end.
  const int spare = GENERATE(0, 100'000);
  const std::string moved = fmt::format("setp.ge.u32 %p2, %i, 256; @%p2 add.u64 %x0, %x0, {};\n", 4 * spare);
  const ptx::Module module(kernel_text(slow + moved + body), "test.ptx");
  const auto outcome = [&](size_t threads) {
    const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
    Rig rig;
    const uint64_t in = rig.input(Ints{0});
    const uint64_t out = rig.output<int>(256 * 32 + spare);
    const std::vector<Finding> findings = rig.launch(module, "k", shape(256, 32), in, out);
    const std::span<const std::byte> bytes = rig.machine.contents(out);
    return std::tuple(std::vector(bytes.begin(), bytes.end()), rig.machine.first_unwritten(out), rig.read<int>(in),
                      findings.empty() ? Finding().details : findings[0].details, rig.machine.warp_instructions());
  };
  CHECK((outcome(1) == outcome(4)));
}

}  // namespace
}  // namespace tpcheck::test
