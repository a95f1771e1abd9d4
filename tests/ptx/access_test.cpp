#include "tests/ptx/bodies.h"

// The places that loads, stores and copies reach.
namespace tpcheck::test {
namespace {

TEST_CASE("a load that all lanes make from one read-only place is checked each time", "[ptx]") {
  const auto [offset, kind] = GENERATE(table<int, FindingKind>(
      {{-4, FindingKind::OutOfBounds}, {16, FindingKind::OutOfBounds}, {2, FindingKind::Misaligned}}));
  const ptx::Module module(kernel_text(fmt::format("ld.u32 %r0, [%in]; ld.u32 %r1, [%in+{}];", offset)), "k.ptx");
  const Ints in = counting<int>(4);
  Rig rig;
  const uint64_t x = rig.machine.add_read_only("x", std::as_bytes(std::span(in)));
  CHECK(rig.fault(module, "k", shape(1, 32), x, x).kind == kind);
}

TEST_CASE("halves of a warp that read a tile's rows or columns get its values, and what is undefined", "[ptx]") {
  const auto [down, across] = GENERATE(table<int, int>({{0, 0}, {20, 0}, {0, 1}, {3, 1}, {15, 1}, {1, 2}}));
  const auto kernel = [&](int written) {
    return ptx::Module(kernel_text(fmt::format(R"(.shared .align 4 .b8 tile[128]; mov.u32 %r3, tile;
      mad.lo.u32 %r4, %i, 4, %r3; setp.lt.u32 %p0, %i, {}; @%p0 st.shared.u32 [%r4], %i; bar.sync 0;
      shr.u32 %r5, %i, 4; and.b32 %r6, %i, 15; mul.lo.u32 %r6, %r6, {}; mad.lo.u32 %r5, %r5, {}, %r6;
      mad.lo.u32 %r4, %r5, 4, %r3; ld.shared.u32 %r7, [%r4]; mad.wide.u32 %x0, %i, 4, %out; st.u32 [%x0], %r7;)",
                                               written, across, down)),
                       "k.ptx");
  };
  Ints expected(32);
  for (int lane = 0; lane < 32; ++lane) expected[lane] = lane / 16 * down + lane % 16 * across;
  Rig rig;
  const uint64_t out = rig.output<int>(32);
  rig.run(kernel(expected.back() + 1), "k", shape(1, 32), out, out);
  CHECK(rig.read<int>(out) == expected);
  CHECK(rig.fault(kernel(expected.back()), "k", shape(1, 32), out, out).kind == FindingKind::Uninitialized);
}

TEST_CASE("cp.async fills with zeros what it does not read", "[ptx]") {
  CHECK(results_of(R"(
    .shared .align 16 .b8 s[512];
    mov.u32 %r1, s; mad.lo.u32 %r1, %i, 16, %r1;
    rem.u32 %r2, %i, 3; setp.eq.u32 %p0, %r2, 0; @%p0 mov.u64 %in, 0;
    shl.b32 %r2, %r2, 2;
    cp.async.cg.shared.global [%r1], [%in+240], 16, %r2;
    cp.async.wait_all;
    ld.shared.v4.u32 {%r3, %r4, %r5, %r6}, [%r1];
    add.u32 %r0, %r3, %r4; add.u32 %r0, %r0, %r6;)") == tabulate(32, [](int i) {
          return Ints{0, 60, 121}[i % 3];
        }));
}

// A launch's first read and write of a buffer take another way through the executor than its later ones.
constexpr const char* kTouch = "ld.u32 %r7, [%in]; bar.sync 0; st.u32 [%in], %r7; bar.sync 0;";
enum class Memory { Untouched, Touched, Shared };

// Each of `lanes` stores its own number at `first + lane * stride`, in memory of kBytes that starts as all ones.
struct Stores {
  static constexpr int kBytes = 320;

  uint32_t lanes;
  int size;
  int first;
  int stride;

  std::optional<FindingKind> apply(std::vector<uint8_t>& memory) const {
    for (int lane = 0; lane < 32; ++lane) {
      const int at = first + lane * stride;
      if ((lanes >> lane & 1) == 0) continue;
      if (at < 0 || at + size > kBytes) return FindingKind::OutOfBounds;
      if (at % size != 0) return FindingKind::Misaligned;
      std::fill_n(&memory[at], size, 0);
      memory[at] = lane;
    }
    return std::nullopt;
  }

  // It traps unless each lane reads its number back. Shared memory is copied from `in`, and back to it.
  std::string kernel(Memory memory) const {
    const std::string stores = fmt::format(R"(mov.u32 %r3, {2}; mad.wide.s32 %x0, %r3, %i, %x0; cvt.u64.u32 %x1, %i;
      shl.b32 %r4, 1, %i; and.b32 %r4, %r4, {0}; setp.ne.u32 %p0, %r4, 0; mov.u64 %x2, %x1;
      @%p0 st.u{3} [%x0 + {1}], %x1; @%p0 ld.u{3} %x2, [%x0 + {1}]; setp.ne.u64 %p1, %x1, %x2; @%p1 trap;)",
                                           lanes, first, stride, 8 * size);
    if (memory != Memory::Shared)
      return kernel_text(fmt::format("{} mov.u64 %x0, %in; {}", memory == Memory::Touched ? kTouch : "", stores));
    return kernel_text(R"(cvta.shared.u64 %x0, tile; setp.lt.u32 %p2, %i, 20;
      mad.wide.u32 %x3, %i, 16, %x0; mad.wide.u32 %x4, %i, 16, %in;
      @%p2 ld.v2.u64 {%x5, %x6}, [%x4]; @%p2 st.v2.u64 [%x3], {%x5, %x6}; bar.sync 0;)" +
                           stores + "bar.sync 0; @%p2 ld.v2.u64 {%x5, %x6}, [%x3]; @%p2 st.v2.u64 [%x4], {%x5, %x6};",
                       fmt::format(".shared .align 16 .b8 tile[{}];", kBytes));
  }
};

TEST_CASE("near the ends of memory, the active lanes alone count, and touch only their own bytes", "[ptx]") {
  const Memory memory = GENERATE(Memory::Untouched, Memory::Touched, Memory::Shared);
  const int size = GENERATE(1, 2, 4, 8);
  for (const uint32_t lanes : {0xffffffffU, 0x7fffffffU, 0xfffffffeU, 0x00ffff00U, 0xaaaaaaaaU}) {
    for (const int stride : {size, -size, size + 1}) {
      const int last = Stores::kBytes - 32 * size;
      for (const int first : {-8 * size, -size, 0, 1, 31 * size, last, last + size, last + 8 * size}) {
        const Stores stores = {lanes, size, first, stride};
        const std::string text = stores.kernel(memory);
        INFO(text);
        std::vector<uint8_t> expected(Stores::kBytes, 0xff);
        Rig rig;
        const uint64_t buffer = rig.input(expected);
        const std::optional<FindingKind> fault = stores.apply(expected);
        const std::vector<Finding> findings = rig.launch(ptx::Module(text, "k.ptx"), "k", shape(1, 32), buffer, buffer);
        REQUIRE(fault == (findings.empty() ? std::nullopt : std::optional(findings[0].kind)));
        if (!fault) REQUIRE(rig.read<uint8_t>(buffer) == expected);
      }
    }
  }
}

TEST_CASE("a lane's address is out of bounds though its low word is not", "[ptx]") {
  // The load adds 8. Only lane 5 strays, by 4 GiB; at 2^32 - 8 its high word is still that of the others.
  const int64_t stray = GENERATE(int64_t{1} << 32, -(int64_t{1} << 32), (int64_t{1} << 32) - 8);
  const Finding finding = fault_of(fmt::format(R"(ld.u32 %r7, [%in]; setp.eq.u32 %p0, %i, 5;
    @%p0 add.u64 %in, %in, {}; ld.u32 %r0, [%in+8];)",
                                               stray));
  CHECK(finding.kind == FindingKind::OutOfBounds);
  CHECK_THAT(finding.message, Catch::Contains(fmt::format("offset {} ", stray + 8)));
}

TEST_CASE("an address may lie before its buffer until the instruction's offset is added", "[ptx]") {
  CHECK(results_of("ld.u32 %r7, [%in]; mad.wide.u32 %in, %i, 4, %in; sub.u64 %in, %in, 8; ld.u32 %r0, [%in+8];") ==
        counting<int>(32));
}

TEST_CASE("lanes read a buffer backwards, the first time and later", "[ptx]") {
  const char* before = GENERATE("", "ld.u32 %r7, [%in];");
  Ints expected = counting<int>(32);
  std::ranges::reverse(expected);
  CHECK(results_of(std::string(before) + "mad.wide.s32 %in, %i, -4, %in; ld.u32 %r0, [%in+124];") == expected);
}

TEST_CASE("scattered stores to a new buffer race where two lanes meet, in any page", "[ptx]") {
  const uint32_t lane = GENERATE(range(1, 33));
  const int earlier = GENERATE(0, 4092);  // Where lane 0 stores first: its own later place, or no lane's.
  // Lanes take turns among four pages of the history. One of them, if it exists, takes its neighbour's place.
  const ptx::Module module(kernel_text(fmt::format(R"(setp.eq.u32 %p1, %i, 0; @%p1 st.u32 [%out+{}], 99;
    setp.eq.u32 %p0, %i, {}; mov.u32 %r1, %i; @%p0 sub.u32 %r1, %r1, 1; and.b32 %r2, %r1, 3;
    mad.lo.u32 %r1, %r2, 256, %r1; mad.wide.u32 %out, %r1, 4, %out; st.u32 [%out], %i;)",
                                                   earlier, lane)),
                           "k.ptx");
  Rig rig;
  const uint64_t out = rig.output<int>(1024);
  const std::vector<Finding> findings = rig.launch(module, "k", shape(1, 32), out, out);
  REQUIRE(findings.size() == (lane < 32 ? 1 : 0));
  if (lane < 32) CHECK(findings[0].kind == FindingKind::Race);
}

TEST_CASE("the shared memory that CUDA reserves starts as zeros in each block, for kernels that name it", "[ptx]") {
  const ptx::Module module(kernel_text(R"(mov.u32 %r3, %reserved_smem_offset_1; ld.shared.u32 %r4, [%r3];
    st.shared.u32 [%r3], 7; mad.wide.u32 %out, %i, 4, %out; st.u32 [%out], %r4;)"),
                           "k.ptx");
  Rig rig;
  const uint64_t out = rig.output<int>(3);
  rig.run(module, "k", shape(3, 1), out, out);
  CHECK(rig.read<int>(out) == Ints(3));
  CHECK(fault_of("mov.u32 %r3, 0x100000; ld.shared.u32 %r4, [%r3];").kind == FindingKind::OutOfBounds);
}

}  // namespace
}  // namespace tpcheck::test
