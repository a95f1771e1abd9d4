#include "tests/ptx/bodies.h"

// Values that nothing has written.
namespace tpcheck::test {
namespace {

TEST_CASE("definedness is followed byte by byte", "[ptx]") {
  // %r1 has the defined low half 0x1234, and %r2 is wholly undefined.
  const std::string setup =
      ".shared .align 4 .b8 s[8]; st.shared.u16 [s], 0x1234; ld.shared.u32 %r1, [s]; ld.shared.u32 %r2, [s+4];\n";
  const std::vector<std::pair<std::string, int>> harmless = {
      {"and.b32 %r0, %r1, 0xffff;", 0x1234},
      {"shl.b32 %r0, %r1, 16;", 0x12340000},
      {"prmt.b32 %r0, %r1, %r2, 0x0101;", 0x34123412},
      {"bfe.u32 %r0, %r1, 4, 8;", 0x23},
      {"mov.b32 {%h0, %h1}, %r1; add.u16 %h0, %h0, 1; cvt.u32.u16 %r0, %h0;", 0x1235},
      {"cvt.u16.u32 %h0, %r1; setp.eq.u16 %p0, %h0, 0x1234; selp.b32 %r0, 5, %r2, %p0;", 5},
      {"add.f16x2 %r3, %r1, %r1; and.b32 %r0, %r3, 0xffff;", 0x1634},
      {"setp.eq.u32 %p0, %r2, 0; setp.gt.and.u32 %p1, %i, 99, %p0; mov.u32 %r0, 1; @%p1 mov.u32 %r0, 2;", 1},
      {"setp.eq.u32 %p0, %r2, 0; @%p0 mov.u32 %r0, %r2; mov.u32 %r0, 3;", 3},
      // Only the odd lanes branch on an undefined value, and they drop what they chose.
      {R"(and.b32 %r3, %i, 1; setp.eq.u32 %p1, %r3, 0; selp.b32 %r4, 1, %r2, %p1; setp.eq.u32 %p0, %r4, 0;
          @%p0 bra A; mov.u32 %r5, 7; bra B; A: mov.u32 %r5, 8; B: selp.b32 %r0, %r5, 7, %p1;)",
       7},
  };
  for (const auto& [body, result] : harmless) {
    INFO(body);
    CHECK(results_of(setup + body) == Ints(32, result));
  }
  for (const char* body :
       {"mov.b32 %r0, %r1;", "and.b32 %r0, %r1, 0x1ffff;", "shr.u32 %r0, %r1, 9;", "shl.b32 %r0, 1, %r2;",
        "setp.eq.u32 %p0, %r2, 1; @%p0 mov.u32 %r0, 1;", "mul.f32 %r0, %r2, 0.0;",
        "setp.eq.u32 %p0, %r2, 0; selp.b32 %r0, 1, 2, %p0;",
        "setp.eq.u32 %p0, %i, 3; selp.b32 %r3, %r2, 0, %p0; redux.sync.add.u32 %r0, %r3, -1;",
        "shfl.sync.bfly.b32 %r0, %r2, 1, 31, -1;", "cvt.f64.f32 %x0, %r2; mov.b64 {_, %r0}, %x0;",
        "atom.shared.add.u32 %r0, [s+4], 1;", "mov.u32 %r0, 1; setp.eq.u32 %p0, %r2, 0; @%p0 bra A; mov.u32 %r0, 2; A:",
        "mov.u32 %r0, 1; setp.eq.u32 %p0, %r2, 0; @!%p0 bra A; mov.u32 %r0, 2; A:",
        "mov.u32 %r0, 1; setp.eq.u32 %p0, %r2, 0; @%p0 bra A; st.shared.u32 [s], 0; A:"}) {
    INFO(body);
    CHECK(fault_of(setup + "bar.warp.sync -1;" + body + "setp.eq.u32 %p0, %i, 0; @%p0 st.u32 [%out], %r0;").kind ==
          FindingKind::Uninitialized);
  }
}

TEST_CASE("a register that was never written spoils a sum", "[ptx]") {
  CHECK(results_of("add.f32 %r5, %r5, 1.0; testp.notanumber.f32 %p0, %r5; selp.u32 %r0, 1, 0, %p0;") == Ints(32, 1));
  // Only a path that is not taken writes it.
  CHECK(results_of(R"(
    mov.u32 %r1, %laneid; setp.lt.u32 %p1, %r1, 32; @%p1 bra L; mov.f32 %r5, 0.0;
    L: testp.notanumber.f32 %p0, %r5; selp.u32 %r0, 1, 0, %p0;)") == Ints(32, 1));
}

TEST_CASE("a work buffer may hold undefined values, which stay undefined", "[ptx]") {
  const ptx::Module module(kernel_text("ld.u32 %r0, [%in]; st.u32 [%out], %r0;"), "test.ptx");
  Rig rig;
  const uint64_t work = rig.output<int>(1);
  rig.machine.allow_undefined_stores(work);
  rig.run(module, "k", shape(1, 1), rig.output<int>(1), work);
  CHECK(rig.machine.first_unwritten(work) == 0);
  CHECK(rig.fault(module, "k", shape(1, 1), work, rig.output<int>(1)).kind == FindingKind::Uninitialized);
}

TEST_CASE("unwritten bytes are found", "[ptx]") {
  Rig rig;
  const uint64_t out = rig.output<int>(4);
  rig.run(ptx::Module(kernel_text("st.u32 [%out], 1; st.u16 [%out+4], 1; st.u64 [%out+8], 1;"), "test.ptx"), "k",
          shape(1, 1), out, out);
  CHECK(rig.machine.first_unwritten(out) == 6);
}

}  // namespace
}  // namespace tpcheck::test
