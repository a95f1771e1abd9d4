#include "tests/ptx/bodies.h"

// `results_of` runs each body with its values watched too.
namespace tpcheck::test {
namespace {

constexpr int kTwo = 0x40000000;  // In f32.

TEST_CASE("results that are dropped can be watched", "[ptx]") {
  CHECK(results_of(R"(mov.u32 %r2, 0;
    mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%r0, _, %r3, _}, {%r2, %r2}, {%r2}, {2., 0., %r2, 0.};
    mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {_, %r4}, {%r2, %r2}, {%r2}, {%r2, %r2};
    add.f32 _, %r2, %r2; add.f32 {_}, %r2, %r2;)") == Ints(32, kTwo));
}

TEST_CASE("an unsupported instruction that does not run stays harmless while values are watched", "[ptx]") {
  CHECK(results_of(R"(mov.u32 %r0, 7; setp.gt.u32 %p0, %i, 99;
    @%p0 cvt.rs.satfinite.e4m3x4.f32 %r0, {%r2, %r2, %r2, %r2}, %r2; @%p0 cvt.rn.bf16x2.ue8m0x2 %r0, %h0;)") ==
        Ints(32, 7));
}

TEST_CASE("floats that are computed under an undefined condition, and dropped, can be watched", "[ptx]") {
  const std::string start =
      ".shared .align 4 .b32 word; ld.shared.u32 %r3, [word]; setp.eq.u32 %p0, %r3, 0; mov.u32 %r0, 7;";
  CHECK(results_of(start + "@%p0 mul.f32 %r4, %r3, %r3;") == Ints(32, 7));
  CHECK(results_of(start + "@%p0 bra END; mul.f32 %r4, %r3, %r3; END:") == Ints(32, 7));
}

}  // namespace
}  // namespace tpcheck::test
