// Every result of a permitted kernel is among a case's allowed values, and within what is proved.
#include <fmt/core.h>
#include <rapidcheck.h>

#include "tests/checkers/rules/containment.h"
#include "tests/checkers/rules/draws.h"
#include "tests/checkers/rules/subject.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

const Choices kFloats = {"f32", "bf16", "f16", "tf32", "f64", "e4m3", "e5m2"};
const Choices kRoundings = {"f32",      "bf16",     "f16",       "tf32",    "e4m3",    "e5m2",     "f64",
                            "bf16(rz)", "bf16(sr)", "e4m3(sat)", "f16(rz)", "f32(rz)", "tf32(rz)", "f16(sr, sat)"};
const Choices kRanges = {"in [-1, 1]",   "in [0, 4]",     "in [-100, 100]", "in [0.5, 2]",
                         "in [-20, -1]", "in [-inf, 10]", "in [0, 1e-37]",  ""};
const Choices kAccumulators = {"f32",     "f32",     "f32",      "f16",     "bf16",     "f64",
                               "f32(rz)", "f16(rz)", "bf16(sr)", "f32(sr)", "f16(sat)", "e5m2"};
const Choices kOrders = {"any", "any", "sequential", "pairwise"};
const Choices kLengths = {"= 1", "= 2", "= 7", "= 16", "= 33", "= 200", "in 1..40", "in 60..70"};
const Choices kUnary = {"-{0}",      "abs({0})",   "round({0})", "floor({0})",    "ceil({0})",
                        "sqrt({0})", "rsqrt({0})", "exp({0})",   "log({0})",      "log2({0})",
                        "tanh({0})", "erf({0})",   "sin({0})",   "cos({0})",      "sigmoid({0})",
                        "silu({0})", "gelu({0})",  "{0}^2",      "{0}^3",         "{0}^-2",
                        "{0}^1.5",   "{0} / 4",    "0.1 * {0}",  "softplus({0})", "gelu({0}, approximate = tanh)",
                        "not {0}"};
const Choices kBinary = {"{0} + {1}",       "{0} - {1}",         "{0} * {1}",       "{0} / {1}",
                         "{0} ^ {1}",       "min({0}, {1})",     "max({0}, {1})",   "{0} < {1}",
                         "{0} == {1}",      "{0} and {1}",       "{0} * {1} - {0}", "where({0} > 0.5, {0}, {1})",
                         "{0} * {0} + {1}", "1.0 * ({0} >= 0.5)"};
const Choices kReductions = {"sum({0}, {1}, keepdims = true)", "mean({0}, {1}, keepdims = true)", "cumsum({0}, {1})",
                             "logsumexp({0}, {1}, keepdims = true)", "sum({0}, axis = 0, {1}, keepdims = true)"};
const Choices kSoftmaxes = {"softmax({0}, {1})",           "log_softmax({0}, {1})",
                            "f16(softmax({0}, {1}))",      "e4m3(softmax({0}, {1}))",
                            "softmax({0}, axis = 0, {1})", "softmax(where({0} > 0.6, {0}, -1e9), {1})"};
const Choices kNorms = {"rmsnorm({0}, eps = 1e-5, {1})", "layernorm({0}, eps = 1e-5, {1})",
                        "l2norm({0}, eps = 1e-12, {1})", "layernorm({0}, eps = 0, {1})", "rmsnorm({0}, eps = 0, {1})"};
// Forms in which a proof sees that the operands are related.
const Choices kShares = {
    "{0} / sum({0}, {1}, keepdims = true)", "{0} * rsqrt(mean({0} * {0}, {1}, keepdims = true) + 1e-5)",
    "{0} / (sqrt(sum({0}^2, axis = 0, {1}, keepdims = true)) + 0.001)",
    "{0} / (max(amax(abs({0}), keepdims = true), 1e-6) / 127)", "{0} * (448 / amax(abs({0}), keepdims = true))"};
const Choices kShiftsAndThresholds = {"exp({0} - amax({0}, keepdims = true))",
                                      "sum(exp({0} - amax({0}, keepdims = true)), {1}, keepdims = true)",
                                      "sum(exp({0} - amax({0}, axis = 0, keepdims = true)), {1}, keepdims = true)",
                                      "{0} - amin({0}, keepdims = true)",
                                      "where({0} > 0, {0}, 0.01 * {0})",
                                      "where({0} < 0.55, exp({0}) - 1, {0})"};
const Choices kQuantizers = {"quant({0})",
                             "quant({0}, words = 2)",
                             "quant({0}, q8_1)",
                             "quant({0}, q8_k)",
                             "quant({0}, e4m3, scale = tensor)",
                             "quant({0}, e5m2, scale = row)",
                             "quant({0}, e4m3, scale = [2, 48])",
                             "quant({0}, q4_0)",
                             "quant({0}, q4_1)",
                             "q5_0({0})",
                             "q5_1({0})",
                             "q8_0({0})",
                             "quant({0}, mxfp4)",
                             "quant({0}, nvfp4)"};

std::string filled(const Choices& forms, const std::string& first, const std::string& second = "") {
  return "(" + fmt::format(fmt::runtime(pick(forms)), first, second) + ")";
}

std::string accumulation() { return fmt::format("acc = {}, order = {}", pick(kAccumulators), pick(kOrders)); }

std::string coarser_arithmetic() {
  const Choices types = {"f16", "f16", "bf16", "bf16", "tf32", "bf16(rz)", "f16(sr)", "f16(sat)", "e5m2"};
  const Choices forms = {"products = {0}", "partials = {1}", "products = {0}, partials = {1}"};
  return fmt::format(fmt::runtime(pick(forms)), pick(types), pick(types)) + ", order = " + pick(kOrders);
}

std::string preamble() {
  return fmt::format("dim N {}\n{}\n", pick(kLengths), pick({"", "", "math ieee", "allow tanh.approx"}));
}

std::string input(const std::string& name, const std::string& shape, const Choices& types = kFloats) {
  return fmt::format("input {} : {}[{}] {}\n", name, pick(types), shape, pick(kRanges));
}

// An operand that may already carry error.
std::string operand(const std::string& name, const std::string& shape) {
  const std::string value = pick({"{0}0", "{0}0", "{0}0 * 1.1", "bf16({0}0 * 0.7)", "f16({0}0 + 0.3)"});
  return input(name + "0", shape) + fmt::format("{} = {}\n", name, fmt::format(fmt::runtime(value), name));
}

std::string output(const std::string& value) { return fmt::format("output y : {} = {}\n", pick(kRoundings), value); }

void check_programs(int programs, const std::function<std::string()>& write) {
  const double telling = check_containment(programs, 8, write);
  CHECK(telling > 1.0 / 3);
}

void check_rows(int programs, const Choices& forms) {
  check_programs(programs,
                 [&] { return preamble() + operand("x", "2, N") + output(filled(forms, "x", accumulation())); });
}

TEST_CASE("roundings contain every permitted result") {
  check_programs(10,
                 [] { return preamble() + operand("x", "8") + "r : " + pick(kRoundings) + " = x\n" + output("r"); });
}

TEST_CASE("quantizers contain every permitted result") {
  check_programs(6, [] {
    const std::string value = filled(kQuantizers, pick({"x", "x", "rmsnorm(x, eps = 1e-5)"}));
    const std::string length = contains(value, "q8_k") ? "= 256" : pick({"= 64", "in 64..128 step 64"});
    const std::string start = fmt::format("dim N {}\n{}\n", length, pick({"", "math ieee"})) + operand("x", "3, N");
    if (*rc::gen::element(true, false)) return start + output(value);
    return start + input("w", "N, 2") + output("matmul(" + value + ", w)");
  });
}

TEST_CASE("functions of one operand contain every permitted result") {
  check_programs(50, [] { return preamble() + operand("x", "8") + output(filled(kUnary, "x")); });
}

TEST_CASE("functions of two operands contain every permitted result") {
  check_programs(30,
                 [] { return preamble() + operand("a", "8") + operand("b", "8") + output(filled(kBinary, "a", "b")); });
}

TEST_CASE("integer operations contain every permitted result") {
  check_programs(5, [] {
    const Choices types = {"i8", "u8", "i16", "i32"};
    const std::string value = pick({"a + b", "a * b - a", "-a", "a // (abs(i8(b)) + 1)", "a % 7", "max(a, b)",
                                    "sum(a * b, acc = i32)", "cumsum(a, acc = i16)", "sum(a)", "a * 0.5 + b", "a < b",
                                    "matmul(i8(a), i8(b), acc = i32)", "i8(a * 0.3, sat)", "mean(a)"});
    const std::string inputs = fmt::format("input a : {}[N]\ninput b : {}[N]\n", pick(types), pick(types));
    const std::string type = pick({"i32", "i32", "i32", "i8", "i16(sat)", "f32", "bf16"});
    return preamble() + inputs + fmt::format("output y : {} = {}\n", type, value);
  });
}

TEST_CASE("reductions contain every permitted result") { check_rows(10, kReductions); }

TEST_CASE("softmaxes contain every permitted result") { check_rows(5, kSoftmaxes); }

TEST_CASE("norms contain every permitted result") { check_rows(5, kNorms); }

// The sharpest rules are for an f32 accumulator and ordinary ranges.
TEST_CASE("rows in ordinary ranges contain every permitted result") {
  check_programs(4, [] {
    const std::string length = pick({"= 2", "= 4", "= 16", "= 100", "= 256", "in 3..5", "in 90..140"});
    const std::string range = pick({"[-30, 30]", "[-1, 1]", "[0.5, 3]", "[-7, 2]", "[1, 2]", "[992, 1008]"});
    const std::string inputs =
        fmt::format("input x : {0}[N] in {1}\ninput r : {0}[N] in {1}\n", pick({"bf16", "f16", "f32"}), range);
    const std::string row = pick({"x", "x", "x", "x + r", "bf16(x + r)", "x + iota(N) / 8", "f16(x * 0.3)"});
    const Choices forms = *rc::gen::element(kNorms, kNorms, Choices{"softmax({0})", "log_softmax({0})"});
    return fmt::format("dim N {}\n{}output y : f32 = {}\n", length, inputs, filled(forms, row, "acc = f32"));
  });
}

TEST_CASE("related operands contain every permitted result") {
  check_rows(3, kShares);
  check_rows(3, kShiftsAndThresholds);
}

TEST_CASE("matrix products contain every permitted result") {
  check_programs(15, [] {
    const bool suits_tensor_cores = *rc::gen::element(false, true);
    const Choices type = {pick({"f16", "bf16", "tf32"})};
    const std::string factors = suits_tensor_cores ? input("a", "2, N", type) + input("b", "N, 2", type)
                                                   : operand("a", "2, N") + operand("b", "N, 2");
    const std::string adding = suits_tensor_cores ? pick({"acc = f32", "acc = f32", "acc = f16"}) : accumulation();
    return preamble() + factors + input("c", pick({"2", "2, 1", "2, 2"}), {"f32", "bf16"}) +
           output(fmt::format("matmul(a, b, {}){}", adding, pick({"", " + c", " - c"})));
  });
}

TEST_CASE("rounded products and parts contain every permitted result", "[declared]") {
  check_programs(8, [] {
    const std::string start = preamble() + operand("x", "2, N");
    const Choices forms =
        *rc::gen::element(kReductions, kSoftmaxes, kNorms, Choices{"matmul({0}, w, {1})", "matmul({0}, w, {1}) + c"});
    return start + input("w", "N, 2") + input("c", "2") + output(filled(forms, "x", coarser_arithmetic()));
  });
}

TEST_CASE("the fp8 unit's sums are contained", "[declared]") {
  check_programs(4, [] {
    const Choices codes = {"e4m3", "e4m3", "e5m2"};
    return fmt::format("dim N {}\n", pick({"= 1", "= 2", "= 32", "= 200", "= 512", "in 1..300"})) +
           input("a", "2, N", codes) + input("b", "N, 2", codes) + "input s : f32 in [0.001, 3]\n" +
           input("c", "2", {"f32"}) +
           fmt::format("output y : f32 = matmul({}, {}, acc = tensor_core, chunk = {}){}\n", pick({"a", "a * s"}),
                       pick({"b", "b", "b * s"}), pick({"None", "128", "32", "20"}), pick({"", "", " + c"}));
  });
}

TEST_CASE("functions of 16 bits contain every permitted result", "[declared]") {
  check_programs(10, [] {
    const Choices forms = {"exp({0})",     "2 ^ {0}",          "0.3 ^ {0}",     "tanh({0})",
                           "sigmoid({0})", "silu({0})",        "softplus({0})", "gelu({0}, approximate = tanh)",
                           "softmax({0})", "log_softmax({0})", "logsumexp({0})"};
    return preamble() + fmt::format("allow {}.approx.{}\n", pick({"ex2", "ex2", "tanh"}), pick({"f16", "bf16"})) +
           operand("x", "2, N") + fmt::format("output y : f32 = {}\n", filled(forms, "x"));
  });
}

TEST_CASE("norms of rows hold through products and sums") {
  check_programs(4, [] {
    const std::string normalized = filled(*rc::gen::element(kSoftmaxes, kNorms, kShares), "x", "acc = f32");
    const std::string use = pick({"matmul(n * g, transpose(w))", "matmul(w, transpose(n + g))", "sum(n / 3)",
                                  "matmul(n, transpose(n))", "sum(transpose(-n), axis = 0)", "matmul(transpose(n), w)",
                                  "sum(reshape(n, [N, 2]))", "sum(reshape(n, [2, 1, N, 1]), axis = 2)"});
    return preamble() + operand("x", "2, N") + input("g", "N") + input("w", "2, N") +
           fmt::format("n : {} = {}\n", pick({"f32", "bf16"}), normalized) + output(use);
  });
}

TEST_CASE("layout operations contain every permitted result") {
  check_programs(5, [] {
    const std::string value =
        pick({"x[:, ::-2]", "repeat(x, 3)", "concat([x, z])", "x[:, index]", "topk(x, 1)",
              "topk(concat([x, z]), 2, indices = true)", "x * iota(N)", "x / N", "sum(softmax(x)[:, ::2])",
              "sum(repeat(softmax(x), 2))", "sum(softmax(x)[:, index])"});
    return preamble() + operand("x", "2, N") + operand("z", "2, 3") + "input index : i32[4] in [0, N - 1]\n" +
           output(value);
  });
}

TEST_CASE("random short programs contain every permitted result") {
  check_programs(8, [] {
    std::string text = preamble() + input("t0", "2, N") + input("u", "N");
    Choices names = {"u", "t0"};
    for (int steps = *rc::gen::element(2, 3, 4, 6); steps > 0; --steps) {
      const Choices forms = *rc::gen::element(kUnary, kUnary, kUnary, kBinary, kBinary, kBinary, kReductions,
                                              kSoftmaxes, kNorms, kShares, kShiftsAndThresholds);
      const std::string value = filled(forms, names.back(), forms == kBinary ? pick(names) : "acc = f32");
      names.push_back(fmt::format("t{}", names.size()));
      text += fmt::format("{} : {} = {}\n", names.back(), pick({"f32", "f32", "bf16", "f16"}), value);
    }
    return text + output(names.back());
  });
}

}  // namespace
}  // namespace tpcheck::test
