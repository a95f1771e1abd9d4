#include "program/approximation.h"
#include "tests/program/parsing.h"

namespace tpcheck::test {
namespace {

const std::string kInputs = "input x : f16[4, 32]\ninput n : i8[32]\n";

template <class Op>
Op first_of(const std::string& lines) {
  for (const Node& node : parse(kInputs + lines).nodes) {
    if (const auto* operation = std::get_if<Op>(&node.operation)) return *operation;
  }
  FAIL("no such operation");
  return {};
}

TEST_CASE("operations that add take coarser arithmetic", "[plan]") {
  const auto product =
      first_of<op::Matmul>("output y = matmul(x, x[0], acc = tensor_core, chunk = 2 * 64)").accumulation;
  CHECK((product.in_tensor_core && product.chunk == 128 && product.acc == Rounding{}));
  const auto attention =
      first_of<op::Attention>("output y = attention(x, x, x, products = f16, partials = bf16(rz), empty = any)");
  CHECK(attention.accumulation.products == Rounding{Scalar::F16});
  CHECK(attention.accumulation.partials == Rounding{Scalar::BF16, Rounding::Mode::TowardZero});
  CHECK(attention.empty_is_any);
  CHECK(first_of<op::Normalize>("output y = softmax(x, empty = any)").empty_is_any);
  CHECK(!first_of<op::Normalize>("output y = rmsnorm(x, eps = 1, products = f32)").accumulation.products);
  CHECK(first_of<op::Matmul>("function f(a, how) = matmul(a, a[0], acc = how)\noutput y = f(x, tensor_core)")
            .accumulation.in_tensor_core);
  CHECK(first_of<op::Matmul>("output y = expert_matmul(x, x[None], n[:4, None], products = f16(rz))")
            .accumulation.products);
}

TEST_CASE("each form of allow is read", "[plan]") {
  const Program program = parse(kInputs +
                                "allow ex2.approx.ftz.bf16x2\nallow tanh.approx.f32\nallow outside-plan\n"
                                "allow out-of-bounds at \"sub/k.cu:31\"\nallow rcp.approx.ftz.f32\noutput y = x");
  CHECK(program.approximations ==
        std::set{Approximation::Tanh, half_approximation_named("ex2.approx.bf16")->approximation});
  CHECK(program.allow_outside_plan.value().line == 5);
  REQUIRE(program.waivers.size() == 1);
  CHECK(program.waivers[0].kind == FindingKind::OutOfBounds);
  CHECK(program.waivers[0].place.file.ends_with("sub/k.cu"));
  CHECK(program.waivers[0].place.line == 31);
  CHECK(contains(program.notes.at(0), "changes nothing"));
  CHECK(!parse(kInputs + "allow outside-plan at \"k.cu:1\"\noutput y = x").allow_outside_plan);
}

TEST_CASE("a wrong declaration is refused with its cause", "[plan]") {
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"y = sum(x, chunk = 128)", "needs `acc = tensor_core`"},
      {"y = sum(x, acc = tensor_core, chunk = 0)", "at least 1"},
      {"y = softmax(x, acc = tensor_core)", "is for matmul"},
      {"y = sum(x, products = tensor_core)", "only `acc` takes it"},
      {"y = sum(x, products = i8)", "must be a float type"},
      {"y = sum(n, acc = i32, products = f16)", "must be a float type"},
      {"y = softmax(x, empty = nan)", "zeros, any"},
      {"allow races at \"k.cu:3\"", "not a kind of finding"},
      {"allow race at \"k.cu\"", "FILE:LINE"},
      {"allow race at \"k.cu:\"", "FILE:LINE"},
      {"allow race at \"k.cu:3x\"", "FILE:LINE"},
      {"allow race at \"k.cu:0\"", "FILE:LINE"},
      {"allow race at k", "double quotes"},
      {"allow race", "KIND at"},
      {"allow lg2.approx.f16", "ex2.approx.f16"},
      {"allow sin.approx\nmath ieee\noutput y = x", "remove `math ieee`"},
  };
  for (const auto& [statement, cause] : rows) check_refused(kInputs + statement, "3:", cause);
}

}  // namespace
}  // namespace tpcheck::test
