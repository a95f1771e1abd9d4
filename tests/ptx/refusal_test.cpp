#include <fmt/core.h>

#include "ptx/tensor_map.h"
#include "tests/ptx/bodies.h"

// What the executor does not run, and how it says so.
namespace tpcheck::test {
namespace {

TEST_CASE("launches that CUDA refuses are findings", "[ptx]") {
  const auto refusal = [](const std::string& header, const std::string& attributes, const ptx::LaunchShape& shape) {
    Rig rig(0, ptx::Architecture::Sm89);
    const Finding finding =
        rig.fault(ptx::Module(".version 8.7\n.address_size 64\n" + header + "\n.entry k() " + attributes + " { ret; }",
                              "test.ptx"),
                  "k", shape);
    CHECK(finding.kind == FindingKind::Invalid);
    return finding.message;
  };
  CHECK(contains(refusal(".target sm_80", "", shape(0, 32)), "grid"));
  CHECK(contains(refusal(".target sm_80", "", {{1, 65536, 1}}), "grid"));
  CHECK(contains(refusal(".target sm_80", "", {{1, 1, 1}, {32, 33, 1}}), "1056 threads"));
  CHECK(contains(refusal(".target sm_80", ".maxntid 64", shape(1, 65)), "at most 64"));
  CHECK(contains(refusal(".target sm_80", ".reqntid 128", shape(1, 64)), "requires (128, 1, 1)"));
  CHECK(contains(refusal(".target sm_80", "", shape(1, 32, 100 * 1024)), "shared memory"));
  CHECK(contains(refusal(".target sm_90", "", shape(1, 32)), "sm_90"));
}

TEST_CASE("what is not implemented is named when it is reached", "[ptx]") {
  const std::vector<std::pair<std::string, std::string>> statements = {
      {"tcgen05.fence::before_thread_sync;", "tcgen05.fence"},
      {"frobnicate.b32 %r0, %r1;", "frobnicate.b32"},
      {"add.rn.weird.f32 %r0, %r1, %r2;", ".weird"},
      {"cvt.rs.f16x2.f32 %r0, %r1, %r2, %r3;", "cvt.rs"},
      {"sub.u16x2 %r0, %r1, %r2;", "sub.u16x2"},
      {"vabsdiff4.u32.u32.u32 %r0.b0, %r1, %r2, %r3;", "selector .b0"},
      {"mov.u32 %r0, %pm0;", "%pm0"},
      {"cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%r0];", ".im2col"},
      {"tex.1d.v4.s32.s32 {%r0, %r1, %r2, %r3}, [%x0, {%r4}];", "tex.1d"},
  };
  for (const auto& [statement, name] : statements) {
    const Finding finding = fault_of(statement);
    INFO(finding.message);
    CHECK(finding.kind == FindingKind::Unsupported);
    CHECK(contains(finding.message, name));
    CHECK(finding.source.line == 10);
    CHECK(results_of("mov.u32 %r0, 1; bra END;" + statement + "END:") == Ints(32, 1));
  }
}

TEST_CASE("a tensor map that a kernel made from stray bytes is a finding", "[ptx]") {
  const size_t field = GENERATE(offsetof(ptx::TensorMap, element), offsetof(ptx::TensorMap, swizzle),
                                offsetof(ptx::TensorMap, fills_with_nan));
  const std::string body = fmt::format(R"(
    mad.wide.u32 %x0, %i, 4, %out; st.global.u32 [%x0], 0; bar.sync 0; setp.ne.u32 %p0, %i, 0; @%p0 exit;
    st.global.u8 [%out+{}], 200; mov.u32 %r1, 0; mov.u32 %r2, tile;
    cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%out, {{%r1}}], [%r2];)",
                                       field);
  const Finding finding = fault_of(body, 32, ".shared .align 128 .b8 tile[128];");
  CHECK(finding.kind == FindingKind::Invalid);
  CHECK(contains(finding.message, "swizzle or fill is unknown"));
}

TEST_CASE("malformed PTX is an input error with its line", "[ptx]") {
  const auto error_of = [](const std::string& text) {
    try {
      Rig().launch(ptx::Module(text, "bad.ptx"), "k", shape(1, 1), uint64_t{0}, uint64_t{0});
    } catch (const InputError& error) {
      return to_string(error.location) + ": " + error.what();
    }
    return std::string("no error");
  };
  const std::vector<std::pair<std::string, std::string>> statements = {
      {"add.u32 %r0, %r1;", "takes 3 operands"},
      {"add.u32 %r0, %r1, %r10;", "`%r10` is not declared"},
      {"add.u64 %x0, %r1, %x2;", "%r1 is .b32"},
      {"add.u32 %r0 %r1, %r2;", "expected `;`"},
      {"bra NOWHERE;", "NOWHERE"},
      {"mov.u32 %r0, 0f12;", "a valid number"},
      {"mov.u32 5, %r0;", "must be a register"},
      {"ld.v2.u32 {%r0}, [%in];", "2 elements"},
      {"mov.u32 %r0, 1 / 0;", "divided by zero"},
      {".reg .f99 x;", "a type"},
      {"@%r0 ret;", ".pred"},
      {"mov.u32 %r0, " + std::string(1000, '(') + ";", "nested too deeply"},
  };
  for (const auto& [statement, cause] : statements) {
    const std::string error = error_of(kernel_text(statement));
    INFO(error);
    CHECK(error.starts_with("bad.ptx:10: "));
    CHECK(contains(error, cause));
  }
  CHECK(error_of("#include <cstdio>").starts_with("bad.ptx:1: "));
  CHECK(contains(error_of(".version 8.0\n.entry other() { ret; }"), "no kernel named k"));
  CHECK(contains(error_of(".version 8.0\n.address_size 64\n.entry k() { ret; }"), "takes 0 arguments, not 2"));
  const std::string whole = kernel_text("ret;", ".global .b8 s[2] = {1, 2}; /* c */ .file 1 \"a\"");
  for (size_t length = 0; length + 1 < whole.size(); ++length) REQUIRE(error_of(whole.substr(0, length)) != "no error");
}

}  // namespace
}  // namespace tpcheck::test
