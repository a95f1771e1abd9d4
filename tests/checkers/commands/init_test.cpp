// The drafts that `init` writes.
#include "tests/checkers/commands/shell.h"

namespace tpcheck::test {
namespace {

std::string draft_of(const Workspace& space, const std::string& file, const std::string& text,
                     const std::vector<std::string>& parts, const std::vector<std::string>& kernels = {}) {
  const auto [draft, report] = tpcheck::draft(space.write(file, text), kernels, space.options);
  require_verdict(report, Verdict::Pass);
  INFO(draft);
  for (const std::string& part : parts) CHECK(contains(draft, part));
  const ProgramReport unedited = space.check(draft);
  require_verdict(unedited, Verdict::Error);
  CHECK(contains(unedited.findings.at(0).message, "TODO"));
  return draft;
}

TEST_CASE("a draft of a CUDA file has its names and types, and passes once it is filled in", "[init]") {
  const Workspace space;
  space.write("types.cuh", "#include <cuda_fp16.h>\ntypedef __half real;\n");
  std::string draft = draft_of(space, "k.cu", R"(#include "types.cuh"
// __global__ void commented(int a) {}
namespace ops {
struct Sizes { long count; float low, high; __device__ float span() const { return high - low; } };
template <typename T, int STEP = 2>
__global__ void __launch_bounds__(256) scale(const real* __restrict__ in, T* out, const Sizes sizes, float factor) {
  if (threadIdx.x < sizes.count) out[threadIdx.x] = float(in[threadIdx.x]) * factor * STEP;
}
}
extern "C" __global__ void other(const block_q4_0* w, unsigned char* codes, size_t n, int row_stride);
)",
                               {"dim count in", "dim STEP = 2", "input in_ : f16[count]", "param factor : f32",
                                "launch \"ops::scale<float, {STEP}>\"", "{i64(count), f32(low), f32(high)}"});
  CHECK(!contains(draft, "commented"));
  space.write("k.cu", replaced(read_file(space.path("k.cu")), "block_q4_0", "char"));
  draft = replaced(replaced(draft, "f32[count] = TODO", "f32[count] = in_ * factor * STEP"), "TODO, TODO", "1, 256");
  require_verdict(space.check(draft), Verdict::Pass);

  const std::string two =
      "__global__ void a(const float* x, float* t, int n) {}\n"
      "__global__ void b(const float* t, const block_q4_0* w, unsigned char* y, int n, int ld) {}\n";
  draft_of(space, "two.cu", two, {"launch a<<<", "(t, w, y, n, ld)", "w : q4_0", "y : u8", "dim ld = TODO"});
  CHECK(!contains(draft_of(space, "two.cu", two, {"input t"}, {"b"}), "launch a"));
  require_exit(call(space, "init two.cu --kernel c"), 2, {"has a, b"});
  require_exit(call(space, "init types.cuh"), 2, {"no kernel"});
  require_exit(call(space, "init two.cu"), 0, {"source \"two.cu\""});
}

TEST_CASE("a draft of PTX follows its loads and stores", "[init]") {
  draft_of(Workspace(), "k.ptx", R"(.version 8.0
.target sm_80
.address_size 64
.visible .entry copy(.param .u64 from, .param .u64 to, .param .u32 n, .param .f32 copy_param_3) {
  .reg .b64 %rd<4>;
  .reg .f32 %f<2>;
  ld.param.u64 %rd1, [from];
  ld.param.u64 %rd2, [to];
  add.s64 %rd3, %rd2, 4;
  ld.global.f32 %f1, [%rd1+4];
  st.global.f32 [%rd3], %f1;
  ret;
}
)",
           {"input from : f32[n]", "output to : f32[n]", "param param_3 : f32"});
}

TEST_CASE("a draft of a Triton file follows its pointers, and passes once it is filled in", "[init]") {
  const Workspace space;
  draft_of(space, "k.py", R"(import triton
import triton.language as tl
@triton.jit
def k(x, y, total, n, eps, FAST: tl.constexpr):
    i = tl.arange(0, 32)
    tl.atomic_add(total + i, read(x))
    if FAST: tl.store(y, 0)
@triton.jit
def read(p):
    return tl.load(p)
)",
           {"input x :", "output y :", "into total", "dim n in", "param eps : f32", "FAST = false"});
  std::string draft = draft_of(space, "add.py", corpus_file("triton/add.py"), {"(x, y, total, count, BLOCK = BLOCK)"});
  draft = replaced(replaced(replaced(draft, "BLOCK = TODO", "BLOCK = 256"), "] = TODO", "] = x + y"), "[TODO]", "[1]");
  require_verdict(space.check(draft), Verdict::Pass);
}

}  // namespace
}  // namespace tpcheck::test
