#include "checkers/fuzz/weakenings.h"
#include "data/safetensors.h"
#include "tests/checkers/fuzz/kernel.h"

namespace tpcheck::test {
namespace {

const std::string kVector = "dim N in 1..200\ninput x : f32[N] in [-4, 4]\n";

Finding finding_for(const Workspace& space, const std::string& lines, const std::string& body,
                    const std::string& output = "float") {
  return only_finding(space.check(with_kernel(space, kVector + lines, "<<<1, 1>>>(x, y, N)",
                                              "(const float* x, " + output + "* y, int n) {\n" + body + "\n}")));
}

void require_cause(const Finding& finding, int line, const std::vector<std::string>& parts) {
  INFO(detail(finding, "cause"));
  CHECK(finding.source.file.ends_with(line > 0 ? "k.cu" : "test.tp"));
  if (line > 0) CHECK(finding.source.line == line);
  for (const std::string& part : parts) CHECK(contains(detail(finding, "cause"), part));
}

TEST_CASE("an undeclared accumulator is named, and the declaration that is given passes", "[diagnosis]") {
  const Workspace space;
  const std::string body = "float sum = 0;\nfor (int i = 0; i < n; ++i)\n sum = float(__half(sum + x[i]));\n*y = sum;";
  require_cause(finding_for(space, "output y : f32 = sum(x)", body), 6,
                {"rounds to f16", "it passes with `acc = f16` on line 3"});
  require_verdict(space.check(replaced(read_file(space.path("test.tp")), "sum(x)", "sum(x, acc = f16)")),
                  Verdict::Pass);
}

TEST_CASE("one option of a sum does not hide the need for another of its type", "[diagnosis]") {
  const Workspace space;
  const auto dot = [&](const std::string& addition) {
    return finding_for(space, "h : f16 = x\noutput y : f32 = matmul(h, h[::-1], products = f16)", R"(
      float sum = 0;
      for (int i = 0; i < n; ++i) {
        const __half product = __hmul_rn(__half(x[i]), __half(x[n - 1 - i]));
        sum = )" + addition + "; }\n*y = sum;");
  };
  require_cause(dot("__hadd_rn(__half(sum), product)"), 0, {"passes with `acc = f16`"});
  require_cause(dot("__half(sum + float(product))"), 0, {"passes with `acc = f16`"});
  require_cause(finding_for(space, "output y : f32 = sum(x, partials = f16)",
                            "float sum = 0; for (int i = 0; i < n; ++i) sum = __half(sum + x[i]); *y = sum;"),
                0, {"passes with `acc = f16`"});
}

// `acc = f16` would let both pass.
TEST_CASE("declared products and probabilities suggest no accumulator for a fault of logic", "[diagnosis]") {
  const Workspace space;
  const Finding dot = finding_for(space, "h : f16 = x\noutput y : f32 = matmul(h, h, products = f16)", R"(
      float sum = 0;
      for (int i = 0; i < n; ++i) sum += float(__hmul_rn(__half(x[i]), __half(x[i])));
      *y = sum > 2048 && sum < 3000 && sum != floorf(sum) ? sum * 1.002f : sum;)");
  CHECK(detail(dot, "cause") == "no precision explains it");
  const Finding attention =
      finding_for(space, "v = reshape(x, [N, 1])\noutput y : f32 = attention(v[:1], v, v, scale = 1, probs = f16)", R"(
      float top = -1e30f, sum = 0, total = 0;
      for (int i = 0; i < n; ++i) top = fmaxf(top, x[0] * x[i]);
      for (int i = 0; i < n; ++i) {
        const float p = expf(x[0] * x[i] - top);
        total += p;
        sum += float(__half(p)) * x[i];
      }
      *y = sum / total * (n > 64 ? 1.002f : 1);)");
  CHECK(detail(attention, "cause") == "no precision explains it");
}

TEST_CASE("a rounding before the stored one is named, though both give one value", "[diagnosis]") {
  const Workspace space;
  const std::string gap = GENERATE("\n", " ");
  const std::string body =
      "for (int i = 0; i < n; ++i) { const float early = __half(fabsf(x[i]) + 1);" + gap + "y[i] = early * 1.0001f; }";
  require_cause(finding_for(space, "output y : f16 = (abs(x) + 1) * 1.0001", body, "__half"), 4,
                {"passes with `f16(abs(x) + 1)`"});
}

TEST_CASE("the stored rounding is not blamed where several threads reach it by different sums", "[diagnosis]") {
  const Workspace space;
  const Finding finding = only_finding(space.check(with_kernel(
      space, "input x : f32[40] in [1.1, 3.9]\nparam w : f32[40] = uniform(0.1, 0.9)\noutput y : f16 = sum(x * w)",
      "<<<1, 32>>>(x, w, y)", R"((const float* x, const float* w, __half* y) {
        __shared__ __half results[32];
        float sum = 0;
        for (int i = threadIdx.x; i < threadIdx.x + 40; ++i) sum += x[i % 40] * w[i % 40];
        results[threadIdx.x] = sum * 1.001f;
        __syncthreads();
        if (threadIdx.x == 0) *y = results[5];
      })")));
  CHECK(detail(finding, "cause") == "no precision explains it");
}

TEST_CASE("truncation is tried last for a type that was only seen to round to nearest", "[diagnosis]") {
  const Editor editor(kVector + "output y : f16 = sum(x)\n", "test.tp");
  const std::string truncation = "`y : f16(rz)` on line 3";
  Habits habits = {.roundings = {{Scalar::F16}}};
  CHECK(weakenings_of(editor, habits).front().name == truncation);
  habits.nearest_types = {Scalar::F16};
  CHECK(weakenings_of(editor, habits).front().name != truncation);
  CHECK(weakenings_of(editor, habits).back().name == truncation);
  habits.roundings.push_back({Scalar::F16, Rounding::Mode::TowardZero});
  CHECK(weakenings_of(editor, habits).front().name == truncation);
}

TEST_CASE("of two roundings to one type, the undeclared one is named", "[diagnosis]") {
  const Workspace space;
  const Finding finding = finding_for(space, "a : bf16 = x * 3\nb = a + 0.1\noutput y : f32 = b * b", R"(
      for (int i = 0; i < n; ++i) {
        const float a = __nv_bfloat16(x[i] * 3);
        const float b = __nv_bfloat16(a + 0.1f);
        y[i] = b * b;
      })");
  require_cause(finding, 7, {"passes with `b : bf16` on line 4"});
}

TEST_CASE("two declarations are given where one is not enough", "[diagnosis]") {
  const Workspace space;
  const Finding finding = finding_for(space, "a = exp(x)\nb = sin(x)\noutput y : f32 = a * b * 2", R"(
      for (int i = 0; i < n; ++i) y[i] = float(__half(expf(x[i]))) * float(__nv_bfloat16(sinf(x[i]))) * 2;)");
  require_cause(finding, 5, {"passes with", " and "});
}

TEST_CASE("a rounding that is declared for an output does not excuse a state", "[diagnosis]") {
  const Workspace space;
  const Finding finding = only_finding(space.check(with_kernel(
      space, "input x : f32 in [-1, 1]\nstate h : f32 = 0\nn = 0.5 * h + x\nnext h = n\noutput y : bf16 = n",
      "<<<1, 1>>>(x, h, y)", "(float x, float* h, __nv_bfloat16* y) { *y = 0.5f * *h + x; *h = *y; }")));
  require_cause(finding, 3, {"passes with `n : bf16`"});
}

TEST_CASE("the rounding of both factors is explained", "[diagnosis]") {
  const Workspace space;
  const Finding finding = finding_for(space, "z = x[::-1]\noutput y : f32 = matmul(x, z)", R"(
      float sum = 0;
      for (int i = 0; i < n; ++i) sum += float(__half(x[i])) * float(__half(x[n - 1 - i]));
      *y = sum;)");
  require_cause(finding, 6, {"passes with `z : f16` on line 3 and `f16(x)` on line 4"});
}

TEST_CASE("truncation is explained, by an instruction or by dropping bits", "[diagnosis]") {
  const Workspace space;
  const std::string lines = "output y : bf16 = x / 3";
  const std::string each = "for (int i = 0; i < n; ++i) y[i] = ";
  require_cause(finding_for(space, lines, each + "__float2bfloat16_rz(x[i] / 3);", "__nv_bfloat16"), 4,
                {"rounds to bf16(rz)", "passes with `y : bf16(rz)`"});
  require_cause(finding_for(space, lines, each + "__float_as_uint(x[i] / 3) >> 16;", "unsigned short"), 0,
                {"passes with `y : bf16(rz)`"});
}

TEST_CASE("a coarse approximation and another order are explained", "[diagnosis]") {
  const Workspace space;
  require_cause(finding_for(space, "output y : f32 = tanh(x)",
                            R"(for (int i = 0; i < n; ++i) asm("tanh.approx.f32 %0, %1;" : "=f"(y[i]) : "f"(x[i]));)"),
                0, {"passes with `allow tanh.approx`"});
  require_cause(finding_for(space, "output y : f32 = sum(x, order = sequential)",
                            "float sum = 0; for (int i = n - 1; i >= 0; --i) sum += x[i]; *y = sum;"),
                0, {"passes with `order = any`"});
}

TEST_CASE("a small fault of logic is blamed on no rounding", "[diagnosis]") {
  const Workspace space;
  const Finding finding =
      finding_for(space, "a : bf16 = x * 1.5\noutput y : bf16 = a + 1",
                  "for (int i = 0; i < n; ++i) y[i] = float(__nv_bfloat16(x[i] * 1.51f)) + 1;", "__nv_bfloat16");
  require_cause(finding, 0, {});
  CHECK(detail(finding, "cause") == "no precision explains it");
}

TEST_CASE("a harmless infinity is not blamed for a later NaN", "[diagnosis]") {
  const Workspace space;
  const Finding finding = finding_for(space, "output y : f32 = sigmoid(x * 100) + abs(x + 3)", R"(
      for (int i = 0; i < n; ++i) {
        const float gate = 1 / (1 + expf(-x[i] * 100));
        const float root = sqrtf(x[i] + 3);
        y[i] = gate + (x[i] < -3 ? root * root : x[i] + 3);
      })");
  require_cause(finding, 7, {"first NaN (sqrt"});
}

TEST_CASE("compare says which declaration explains its outputs", "[diagnosis]") {
  const Workspace space;
  const auto program = space.write("p.tp", "input x : f32[3] in [0, 4096]\noutput y : f32 = sum(x)\n");
  const std::vector<double> terms = {2048, 1, 1};
  write_safetensors(space.path("in"), {.tensors = {{"x", Tensor::rounded(Scalar::F32, {3}, terms)}}});
  write_safetensors(space.path("sum"),
                    {.tensors = {{"y", Tensor::rounded(Scalar::F32, {}, std::span(terms).first(1))}}});
  const Finding finding = only_finding(compare(program, space.path("in"), space.path("sum"), space.options));
  CHECK(contains(detail(finding, "cause"), "this case passes with `acc = "));
}

}  // namespace
}  // namespace tpcheck::test
