// Structured inputs.
#include "data/safetensors.h"
#include "reference/givens.h"
#include "tests/checkers/fuzz/kernel.h"

namespace tpcheck::test {
namespace {

const std::string kCache = R"(dim S in 1..40
input q : f16[2, 8] in [-2, 2]
input raw : f16[S, 8] in [-2, 2]
input length : i32 in [1, S]
input other : i32 in [1, S]
used = iota(S) < length
given k : f16 = where(used[:, None], raw, undefined)
)";

Status finite_status(const std::string& lines) {
  const Workspace space;
  const ProgramReport report = space.check(kCache + lines + "\nprove finite(y)\n");
  INFO(to_text(report));
  return report.claims.at(0).status;
}

Tensor given_of(const std::string& declaration, uint64_t seed = 0) {
  const Program program = parse_program(declaration + "\noutput y : f32 = g\n", "t.tp");
  return reference::with_givens(program, data_case(program, {}, seed)).values.at(*program.find_tensor("g"));
}

TEST_CASE("a given is its ideal, rounded once", "[given]") {
  CHECK(given_of("given g : bf16 = 1 / 3").value(0) == 0.333984375);
  CHECK(given_of("given g : bf16(rz) = 1 / 3").value(0) == 0.33203125);
  // Doubles cannot tell this from the tie below it.
  CHECK(given_of("given g : bf16 = 1 + 2^-8 + exp(-100)").value(0) == 1.0078125);
  CHECK(given_of("given g : i32 = iota(6) * 0.1 * 5").value(5) == 2);
  CHECK(given_of("given g : i32 = iota(6) * 0.1 * 5").value(3) == 2);
  CHECK(given_of("given g : i32(rz) = iota(6) * 0.1 * 10").value(3) == 3);
  CHECK_THROWS_AS(given_of("given g : bool = iota(5) / 10 <= 0.3"), Unsupported);
  CHECK(given_of("given g : i32 = cumsum(iota(4))").value(3) == 6);
  CHECK(given_of("given g : f16[2, 3] = -inf").value(5) == -kInfinity);
}

TEST_CASE("undefined elements take NaN, infinities and finite bits", "[given]") {
  std::set<int> kinds;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const Tensor values = given_of("given g : f16 = where(iota(2) < 1, 5, undefined)", seed);
    CHECK(values.value(0) == 5);
    CHECK(*values.undefined() == std::vector{false, true});
    kinds.insert(std::fpclassify(values.value(1)));
  }
  CHECK((kinds.contains(FP_NAN) && kinds.contains(FP_INFINITE) && kinds.contains(FP_NORMAL)));
}

TEST_CASE("a given has no error of its own, and the range and norms of its expression", "[given]") {
  const Workspace space;
  const std::string unit = "input raw : f32[4, 64] in [-9, 9]\ngiven k : bf16 = l2norm(raw, eps = 1e-6)\n";
  require_verdict(space.check(unit + "output y : f32 = k\nprove exact(y)\n"), Verdict::Pass);
  const std::string products = unit + "output y : f32 = matmul(k, transpose(k))\n";
  require_verdict(space.check(products + "prove y in [-1.01, 1.01]\n"), Verdict::Pass);
  // Rounding lengthens some rows.
  require_verdict(space.check(products + "prove y in [-1.0001, 1.0001]\n"), Verdict::Fail);
}

TEST_CASE("undefined elements that the same condition hides leave a proof", "[given]") {
  CHECK(finite_status("output y : f16 = attention(q, k, k, mask = used)") == Status::Proved);
  CHECK(finite_status("output y : f16 = attention(q, k, k, mask = iota(S) < other and length > iota(S))") ==
        Status::Proved);
  CHECK(finite_status("output y : f32 = sum(where(used, transpose(exp(k)), 0))") == Status::Proved);
  CHECK(finite_status("output y : f32 = where(not used, 0, sum(k))") == Status::Proved);
}

TEST_CASE("undefined elements that may reach a result refute a claim on it", "[given]") {
  for (const char* expression :
       {"attention(q, k, k)", "attention(q, k, k, mask = iota(S) <= length)",
        "attention(q, k, k, mask = iota(S) < other)", "attention(q, k, k, mask = used or iota(S) < other)",
        "where(used, sum(k[::-1]), 0)", "where(used, 0, sum(k))", "where(used, sum(matmul(k, transpose(k))), 0)",
        "sum(k) * used"}) {
    INFO(expression);
    CHECK(finite_status(std::string("output y : f32 = ") + expression) == Status::Refuted);
  }
}

TEST_CASE("a mask that is read at other places hides nothing", "[given]") {
  const Workspace space;
  const std::string program =
      "input c : i32[4]\ninput a : f32[2, 2] in [0, 1]\nm = reshape(c, [2, 2]) != 777777\n"
      "given k : f32 = where(m, a, undefined)\noutput y : f32 = where(transpose(m), k, 0)\nprove finite(y)\n";
  CHECK(space.check(program).claims.at(0).status != Status::Proved);
  CHECK(space.check(replaced(program, "transpose(m)", "m")).claims.at(0).status == Status::Proved);
}

TEST_CASE("a kernel whose maximum takes in undefined elements fails, though it would drop NaN", "[given]") {
  const Workspace space;
  const auto with_limit = [&](const std::string& limit) {
    return space.check(with_kernel(space, kCache + "output y : f32 = amax(where(used, k[:, 0], -inf))",
                                   "<<<1, 1>>>(k, y, S, length)",
                                   "(const __half* x, float* y, int s, int length) { float top = -INFINITY;\n"
                                   "for (int i = 0; i < " +
                                       limit + "; ++i) top = fmaxf(top, x[8 * i]); *y = top; }"));
  };
  require_verdict(with_limit("s"), Verdict::Fail);
  require_verdict(with_limit("length"), Verdict::Pass);
}

TEST_CASE("a given follows the inputs of each step, and cannot read a state", "[given]") {
  const Workspace space;
  const std::string state = "input x : f32 in [-1, 1]\nstate h : f32 = 0\n";
  const ProgramReport report =
      space.check(state + "given a : f32 = 0.5 * abs(x)\nnext h = a * h + x\nprove h in [-2.001, 2.001]\n");
  require_verdict(report, Verdict::Pass);
  const ProgramReport refused = space.check(state + "given a : f32 = h + 1\nnext h = a\n");
  require_verdict(refused, Verdict::Error);
  CHECK(contains(refused.findings.at(0).message, "cannot depend on the state `h`"));
}

TEST_CASE("a case file may leave a given out, and may not contradict it", "[given]") {
  const Workspace space;
  const auto program = space.write("p.tp", "input x : f32\ngiven g : f32 = 2 * x\noutput y : f32 = g + 1\n");
  const auto scalar = [](double value) { return Tensor::rounded(Scalar::F32, {}, std::vector{value}); };
  const auto run_with = [&](const TensorFile& file) {
    write_safetensors(space.path("in"), file);
    return run(program, space.path("in"), space.path("result"), space.options);
  };
  require_verdict(run_with({.tensors = {{"x", scalar(3)}}}), Verdict::Pass);
  CHECK(read_safetensors(space.path("result")).tensors.at("y").value(0) == 7);
  require_verdict(run_with({.tensors = {{"x", scalar(3)}, {"g", scalar(6)}}}), Verdict::Pass);
  require_verdict(run_with({.tensors = {{"x", scalar(3)}, {"g", scalar(5)}}}), Verdict::Error);
}

}  // namespace
}  // namespace tpcheck::test
