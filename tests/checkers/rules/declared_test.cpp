// The rules of the coarser arithmetic that a program declares are near the errors of permitted kernels.
#include "tests/checkers/rules/subject.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

// The first element's tolerance, over the greatest error of some permitted kernels.
double looseness(const std::string& program, const std::vector<Values>& inputs) {
  const Subject subject(program);
  const Case input = subject.case_of(inputs);
  const Enclosure allowed = subject.allowed(input).at(0);
  return (allowed.hi - allowed.lo) / 2 / subject.greatest_error(input, 200);
}

TEST_CASE("rounded products cost half an ulp each, and small whole ones nothing", "[declared]") {
  const std::string program = "input a : f16[300]\ninput b : f16[300]\noutput y : f32 = matmul(a, b, products = f16)";
  CHECK(looseness(program, {{1 + 0x1p-5}, {1 + 0x1p-6}}) < 1.1);
  const Subject subject(program);
  CHECK(is_point(subject.allowed(subject.case_of({{40}, {41}})).at(0)));
  CHECK(looseness("input x : f16[1]\noutput y : f32 = rmsnorm(x, eps = 0, products = f16)", {{1 + 23 * 0x1p-10}}) <
        1.1);
}

TEST_CASE("the fp8 unit drops what is just below a step of its largest term", "[declared]") {
  const std::string program =
      "input a : e4m3[1, 128]\ninput b : e4m3[128, 1]\n"
      "output y : f32 = matmul(a, b, acc = tensor_core, chunk = 128)";
  CHECK(looseness(program, {{256, 1.875}, {256, 4}}) < 1.25);
  const Subject subject(program);
  CHECK(is_point(subject.allowed(subject.case_of({{7}, {5}})).at(0)));
}

TEST_CASE("a shorter chunk is proved to err less, and the built-in kernels ignore it", "[declared]") {
  const auto proved = [](const std::string& options, Kernels kernels = Kernels::Any) {
    return Subject("input a : e4m3[4096] in [-1, 1]\ninput b : e4m3[4096] in [-1, 1]\noutput y : f32 = matmul(a, b" +
                       options + ")",
                   kernels)
        .proved_error();
  };
  CHECK(proved(", acc = tensor_core, chunk = 128") * 25 < proved(", acc = tensor_core"));
  CHECK(proved(", acc = tensor_core, products = f16, partials = bf16", Kernels::BuiltIn) ==
        proved("", Kernels::BuiltIn));
}

TEST_CASE("a bias may be a part of its own", "[declared]") {
  const Subject subject("input a : f32[1, 1]\ninput c : f32[1, 1]\noutput y : f32 = matmul(a, a, partials = f16) + c");
  // The product rounds down to 1, the bias to 1 + 2^-10, and their sum, a tie, to 2.
  CHECK(subject.allows(subject.case_of({{1 + 0.99 * 0x1p-12}, {1 + 2.99 * 0x1p-11}}), {2}));
}

TEST_CASE("the parts of an attention cost one rounding where one key rules", "[declared]") {
  const std::string program =
      "input q : f32[1, 1]\ninput k : f32[2048, 1]\ninput v : f32[2048, 1]\n"
      "output y : f32 = attention(q, k, v, scale = 1, partials = bf16)";
  CHECK(looseness(program, {{1}, {20, 0}, {1 + 0x1p-8, -1}}) < 1.1);
}

TEST_CASE("the parts of a long norm cost a few roundings where one element rules", "[declared]") {
  for (const std::string norm : {"rmsnorm", "layernorm"}) {
    const Subject subject("input x : f32[4096]\noutput y : f32 = " + norm + "(x, eps = 1e-5, partials = bf16)");
    const Enclosure allowed = subject.allowed(subject.case_of({{100, 0.001}})).at(0);
    CHECK(allowed.hi - allowed.lo < 64 * 0.04);
  }
}

TEST_CASE("functions of 16 bits are allowed about their documented error", "[declared]") {
  const std::string input = "input x : f32[1]\noutput y : f32 = ";
  CHECK(looseness("allow ex2.approx.f16\n" + input + "exp(x)", {{0.01}}) < 2);
  CHECK(looseness("allow ex2.approx.bf16\n" + input + "exp(x)", {{-11.22}}) < 3);
  CHECK(looseness("allow tanh.approx.bf16\n" + input + "tanh(x)", {{0.3}}) < 2);
}

}  // namespace
}  // namespace tpcheck::test
