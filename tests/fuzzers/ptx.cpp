// PTX: parsing, decoding, and a short run of what was decoded.
#include <cstring>

#include "ptx/inspection.h"
#include "ptx/module.h"
#include "tests/device/probes.h"
#include "tests/fuzzers/subject.h"

namespace tpcheck::test {
namespace {

constexpr uint64_t kMostVariableBytes = 1 << 20;
constexpr uint64_t kBudget = 5000;
constexpr size_t kBufferBytes = 280 << 10;  // What one block of a probe reaches.

// What the probes lack: directives, variables, calls and tables of branches.
const std::vector<std::string> kModules = {
    R"(.version 8.7
.target sm_80, debug
.address_size 64
.global .align 4 .u32 table[2][2] = {{1, 2 + 3}, {-4, ~5}};
.const .f32 half = 0f3F000000;
.global .u64 places[] = {generic(table)+4, half};
.global .u8 low[1] = {0xff(table)};
.extern .shared .align 16 .b8 dynamic[];
.file 1 "k\303\251.cu", 1, 2
.visible .entry k(.param .u64 .ptr .global .align 8 out, .param .align 4 .b8 s[8]) .reqntid 128, 1, 1 {
  .reg .b32 %r<4>; .reg .b64 %x<3>; .reg .v2 .f32 %v; .local .align 8 .b8 depot[16];
  .loc 1 2 3
  ld.param.u64 %x0, [out]; ld.param.u32 %r0, [s+4]; ld.const.f32 %v.x, [half]; ld.global.u64 %x1, [places];
  .loc 1 5 1, function_name $name, inlined_at 1 2 3
  ld.u32 %r1, [%x1]; st.local.u32 [depot+8], %r1; ld.local.u32 %r2, [depot+8]; ld.global.u8 %r3, [low];
  st.shared.u32 [dynamic], 1; bar.sync 0; red.global.add.u32 [%x0+(2 << 1)], %r2;
  ret;
}
.section .debug_str { $name: .b8 107, 0 }
)",
    R"(.version 8.7
.target sm_90
.address_size 64
.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
.func (.param .b32 r) down(.param .b32 n) {
  .reg .b32 %n; .reg .pred %p;
  ld.param.b32 %n, [n]; setp.eq.u32 %p, %n, 0; @%p bra END;
  { .param .b32 a; .param .b32 b; sub.u32 %n, %n, 1; st.param.b32 [a], %n; call.uni (b), down, (a); ld.param.b32 %n, [b]; }
END: st.param.b32 [r], %n; ret;
}
.entry k(.param .u64 out) .maxntid 128 {
  .reg .b32 %r<2>; .reg .b64 %f;
  .pragma "nounroll";
  mov.u32 %r0, %tid.x; and.b32 %r0, %r0, 1; mov.u64 %f, down;
LIST: .branchtargets A, B;
  brx.idx %r0, LIST;
A: { .param .b32 a; .param .b32 b; st.param.b32 [a], 2;
  FORM: .callprototype (.param .b32 _) _ (.param .b32 _);
  call (b), %f, (a), FORM; }
B: exit;
}
)"};

// An input that does not begin with `.version` is the body of a probe, so that changes do not go to the rest of it.
class Ptx : public FuzzSubject {
 public:
  std::vector<std::string> seeds() const override {
    std::vector<std::string> texts = kModules;
    for (const ProbeFamily& family : read_probes(TPCHECK_SOURCE_DIR "/tests/device/probes.txt")) {
      const std::vector<Probe>& probes = family.probes;
      for (const Probe& probe : {probes.front(), probes[probes.size() / 2], probes.back()}) texts.push_back(probe.body);
    }
    return texts;
  }

  void read(std::string_view input) const override {
    const std::string text(input);
    const ptx::Module module(text.starts_with(".version") ? text : Probe{.body = text}.ptx(), "k.ptx");
    uint64_t variable_bytes = 0;
    for (const ptx::Variable& variable : module.contents().syntax.variables) variable_bytes += variable.size;
    if (variable_bytes > kMostVariableBytes) return;
    for (const ptx::KernelSignature& kernel : module.kernels()) launch(module, kernel, text.size());
  }

 private:
  // `variety` chooses among the ways to decode.
  void launch(const ptx::Module& module, const ptx::KernelSignature& kernel, uint64_t variety) const {
    ptx::Inspection inspection;
    inspection.watches_values = true;
    ptx::Machine machine(variety % 8 == 0 ? ptx::Architecture::Sm80 : ptx::Architecture::Sm90, variety);
    machine.set_budget(kBudget);
    if (variety % 3 == 0) machine.inspect(inspection);
    std::vector<std::vector<std::byte>> arguments;
    for (const ptx::Parameter& parameter : kernel.parameters) {
      if (static_cast<uint32_t>(parameter.size) > kMostVariableBytes) return;
      std::vector<std::byte>& bytes = arguments.emplace_back(parameter.size);
      if (parameter.size != sizeof(uint64_t) || arguments.size() > 2) continue;
      const uint64_t address = parameter.name == "input" ? machine.add_read_only(parameter.name, contents_)
                                                         : machine.add_initialized(parameter.name, contents_);
      std::memcpy(bytes.data(), &address, sizeof address);
    }
    machine.launch(module, kernel.name, {.block = {128, 1, 1}, .shared_bytes = 16}, arguments);
  }

  std::vector<std::byte> contents_ = std::vector(kBufferBytes, std::byte{0x3c});
};

}  // namespace

std::unique_ptr<FuzzSubject> ptx_subject(const std::filesystem::path&) { return std::make_unique<Ptx>(); }

}  // namespace tpcheck::test
