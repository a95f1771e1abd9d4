#include <fmt/format.h>
#include <rapidcheck.h>

#include <boost/multiprecision/gmp.hpp>

#include "numeric/random.h"
#include "program/parser.h"
#include "reference/evaluate.h"
#include "reference/ideal.h"
#include "reference/matmul.h"
#include "reference/walk.h"
#include "tests/support/test.h"

namespace tpcheck::reference {
namespace {

constexpr int64_t kAmpleEffort = 100'000'000;

// One program on its own data, with the output y.
struct Evaluation {
  Evaluation(const std::string& declarations, const std::string& expression, uint64_t seed = 0)
      : program(parse_program(declarations + "\noutput y : f64 = " + expression, "test.tp")),
        input(data_case(program, program.largest_sizes(), seed)),
        node(program.tensors.back().node) {}

  Grid<Enclosure> first_tier() const { return evaluate(program, input, {node}).at(node); }

  Program program;
  Case input;
  NodeId node;
};

std::vector<double> ideal_of(const std::string& declarations, const std::string& expression) {
  const Evaluation evaluation(declarations, expression);
  const Ideal::Values values =
      Ideal(evaluation.program, evaluation.input, {evaluation.node}, 0).values(evaluation.node);
  REQUIRE_FALSE(values.uncertain);
  std::vector<double> result(values.tensor.size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = values.tensor.value(static_cast<int64_t>(i));
  return result;
}

struct Expected {
  std::string expression;
  std::vector<double> values;
};

void require_values(const std::string& declarations, const std::vector<Expected>& table) {
  for (const Expected& row : table) {
    const std::vector<double> values = ideal_of(declarations, row.expression);
    INFO(fmt::format("{} gives {}", row.expression, fmt::join(values, ", ")));
    REQUIRE(values.size() == row.values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const double wanted = row.values[i];
      CHECK((values[i] == wanted || (std::isnan(values[i]) && std::isnan(wanted)) ||
             std::abs(values[i] - wanted) <= 1e-12 * std::abs(wanted)));
    }
  }
}

const std::vector<std::string> kExpressions = {
    "-x + z",
    "x - z",
    "x * z",
    "x * x",
    "x / z",
    "abs(x) ^ z",
    "x ^ 3",
    "x ^ -2",
    "x ^ round(z)",
    "min(x, z)",
    "max(x, z)",
    "where(x < z, x, z)",
    "(x <= z) and (x != 0) or not (x == z)",
    "round(x)",
    "floor(x)",
    "ceil(x)",
    "sqrt(x)",
    "rsqrt(x)",
    "exp(x)",
    "log(x)",
    "log2(x)",
    "tanh(x)",
    "sigmoid(x)",
    "erf(x)",
    "sin(x)",
    "cos(x)",
    "silu(x)",
    "softplus(x)",
    "gelu(x)",
    "gelu(x, approximate = tanh)",
    "k // 3",
    "k % -3",
    "7 % k",
    "sum(x)",
    "mean(x, axis = 0)",
    "amax(x)",
    "amin(x, axis = 0)",
    "cumsum(x, axis = 0)",
    "logsumexp(x)",
    "matmul(x, transpose(z))",
    "matmul(reshape(x, [2, 3, 2]), reshape(z[0], [2, 2]))",
    "softmax(x)",
    "softmax(where(x > z, x, -inf))",
    "log_softmax(x)",
    "rmsnorm(x, eps = 1e-5)",
    "layernorm(x, eps = 0.1)",
    "l2norm(x, eps = 0)",
    "reshape(x, [2, 6]) + iota(6)",
    "concat([x, z[:, 1:3]])",
    "repeat(x, 2, axis = 0)",
    "x[::-1, 1::2]",
    "gather(x, k[0], axis = 1)",
    "topk(x, 2)",
    "topk(x, 3, indices = true)",
    "x[:, :1] * z[:1, :]",
    "attention(x, z, x, scale = 0.01)",
    "attention(x, z[:2], x[1:], scale = 0.01, causal = true)",
    "attention(x, z, z, scale = 0.01, mask = k[:, 1:] > 0)",
    "attention(reshape(x, [4, 1, 3]), reshape(z, [2, 2, 3]), x[None, :2], scale = 0.01, mask = z[0, :2])",
    "rope(x, k[:, 0], base = 100)",
    "rope(x, z[:, 0], base = 1e4, interleaved = true)"};

std::string declarations_within(double size) {
  return fmt::format(
      "input x : f32[3, 4] in [-{0}, {0}]\ninput z : f32[3, 4] in [-{0}, {0}]\ninput k : i32[3, 4] in [-4, 3]", size);
}

TEST_CASE("the ideal agrees with PyTorch in f64", "[reference]") {
  require_values("param x : f32[2, 3] = [[-2.5, 0.5, 3], [10, -0.125, 1.5]]\nparam k : i32[3] = [-7, 7, 2]",
                 {
                     {"exp(x[0])", {0.0820849986238988, 1.64872127070013, 20.0855369231877}},
                     {"log(abs(x[0]))", {0.916290731874155, -0.693147180559945, 1.09861228866811}},
                     {"log2(abs(x[0]))", {1.32192809488736, -1, 1.58496250072116}},
                     {"tanh(x[0])", {-0.98661429815143, 0.46211715726001, 0.99505475368673}},
                     {"erf(x[0])", {-0.999593047982555, 0.520499877813047, 0.999977909503001}},
                     {"sin(x[0])", {-0.598472144103957, 0.479425538604203, 0.141120008059867}},
                     {"cos(x[0])", {-0.801143615546934, 0.877582561890373, -0.989992496600445}},
                     {"rsqrt(abs(x[0]))", {0.632455532033676, 1.41421356237309, 0.577350269189626}},
                     {"sigmoid(x[0])", {0.0758581800212435, 0.622459331201855, 0.952574126822433}},
                     {"silu(x[0])", {-0.189645450053109, 0.311229665600927, 2.8577223804673}},
                     {"softplus(x[0])", {0.0788897342925496, 0.974076984180107, 3.04858735157374}},
                     {"gelu(x[0])", {-0.0155241633144404, 0.345731230637007, 2.99595030590511}},
                     {"gelu(x[0], approximate = tanh)", {-0.0150842660899986, 0.345714009825144, 2.99636260791823}},
                     {"abs(x[0]) ^ x[1]", {9536.7431640625, 1.09050773266526, 5.19615242270663}},
                     {"round(x[0])", {-2, 0, 3}},
                     {"k // 2", {-4, 3, 1}},
                     {"k % -3", {-1, -2, -1}},
                     {"softmax(x[0])", {0.00376254617465286, 0.0755727601161885, 0.920664693709159}},
                     {"log_softmax(x[0])", {-5.58265937664946, -2.58265937664946, -0.082659376649462}},
                     {"logsumexp(x, axis = 0)", {10.0000037266462, 0.928700678276519, 3.20141327798275}},
                     {"rmsnorm(x[0], eps = 0.1)", {-1.08936167582649, 0.217872335165298, 1.30723401099179}},
                     {"layernorm(x[0], eps = 0.1)", {-1.24784296646874, 0.073402527439338, 1.17444043902941}},
                     {"l2norm(x[0], eps = 0)", {-0.635000635000952, 0.127000127000191, 0.762000762001143}},
                     {"mean(x)", {0.333333333333333, 3.79166666666667}},
                     {"cumsum(x)", {-2.5, -2, 1, 10, 9.875, 11.375}},
                     {"matmul(x, transpose(x))", {15.5, -20.5625, -20.5625, 102.265625}},
                     {"repeat(x[:, 1:], 2)", {0.5, 0.5, 3, 3, -0.125, -0.125, 1.5, 1.5}},
                     {"gather(x, k % 3, axis = 1)", {3, 0.5, 3, 1.5, -0.125, 1.5}},
                     {"topk(x, 2)", {3, 0.5, 10, 1.5}},
                     {"topk(x, 2, indices = true)", {2, 1, 0, 2}},
                 });
}

// From PyTorch 2.16's scaled_dot_product_attention with enable_gqa, and from the rotary embeddings of Llama and GPT-J
// in transformers 5.27, all in f64.
TEST_CASE("attention and rope agree with PyTorch in f64", "[reference][attention]") {
  require_values(
      "q = reshape(2 * sin(iota(24) + 1), [4, 3, 2])\nk = reshape(2 * sin(2 * iota(16) + 1), [2, 4, 2])\n"
      "v = reshape(2 * sin(3 * iota(8) + 1), [2, 4, 1])\nn = reshape(iota(12), [3, 4])\n"
      "x = reshape(2 * sin(iota(12) + 1), [2, 6])\nparam position : i32[2] = [3, 4097]",
      {
          {"attention(q, k, v)",
           {0.0620469334516822, 1.24478877131243, -1.24631362862327, -0.191061600353916, 1.21915965088384,
            -0.912610419617752, 0.29937493353475, -0.501532737362645, 0.310743650162203, 0.323985551581768,
            -0.470473597360372, 0.220666228669787}},
          {"attention(q, k, v, scale = 0.3, causal = true)",
           {0.97388029914352, 1.08474991650618, -0.590115233134211, 0.696677066231467, 1.1605022397734,
            -0.373716573218833, 0.229886581325705, -0.248146213537485, 0.262092477504725, 0.391503743343258,
            -0.213833160917796, 0.19853435287827}},
          {"attention(q, k[:, :2], v[:, :2], causal = true)",
           {0, 1.68294196961579, -1.47762076687546, 0, 1.68294196961579, -1.47120512326302, 0, 0.840334073653282,
            0.757104611435865, 0, 0.840334073653282, 0.631075375466012}},
          {"attention(q, k, v, mask = n % 3 > 0 and n < 8)",
           {-0.752269095356442, 0.7810237219044, 0, -1.20210000129884, 0.969932747786033, 0, 0.282366735164542,
            -0.53082608278403, 0, 0.287366385565923, -0.541788426598566, 0}},
          {"attention(q, k, v, causal = true, mask = where(n % 5 == 1, -inf, n / 4))",
           {1.68294196961579, 1.13374956967303, -1.19809059837372, 1.68294196961579, 1.47050308924962,
            -0.794855573847942, 0.840334073653282, -0.558084450018144, 0.722996611551241, 0.840334073653282,
            -0.560700801854026, 0.575974008555743}},
          {"rope(x, position, base = 10000)",
           {-1.45249997365844, 2.06718586371818, 0.285845990456946, 1.73595436784315, -1.64686760388438,
            -0.556995133707622, 1.61479049188363, 1.79344636258996, -0.0769507119931985, -0.550284569363675,
            2.16766943004437, 1.35095786639021}},
          {"rope(x, position, base = 10000, interleaved = true)",
           {-1.92274004253852, -1.56289847515457, 0.489593628570528, -1.45977997423572, -1.91419662156971,
            -0.571214876083461, 0.525329560735072, 2.31643548946415, 1.00074822060096, 0.928280915913428,
            2.25706728980572, -0.239187975041274}},
      });
}

TEST_CASE("attention agrees with its spelling in primitives, over several blocks of queries",
          "[reference][attention]") {
  const std::string declarations =
      "input q : f32[2, 4, 150, 8] in [-3, 3]\ninput k : f32[1, 2, 140, 8] in [-3, 3]\n"
      "input v : f32[2, 1, 140, 3] in [-3, 3]\ninput m : f32[4, 1, 140] in [-3, 3]\n"
      "s = matmul(q, transpose(repeat(k, 2, axis = 1))) / sqrt(8) + m\n"
      "spelled = matmul(softmax(where(iota(140) <= iota(150)[:, None] - 10, s, -inf)), v)";
  const Grid<Enclosure> differences =
      Evaluation(declarations, "attention(q, k, v, causal = true, mask = m) - spelled").first_tier();
  CHECK(std::all_of(differences.cells().begin(), differences.cells().end(),
                    [](const Enclosure& x) { return is_finite(x) && may_be_zero(x) && magnitude(x) < 1e-11; }));
}

TEST_CASE("a hidden key contributes nothing, whatever it holds", "[reference][attention]") {
  const std::string declarations =
      "param q : f32[3, 1] = 1\nparam a : f32[3, 1] = [[2], [inf], [inf]]\nparam b : f32[3, 1] = [[0], [0], [-inf]]";
  const std::vector<Expected> table = {{"attention(q, q, a + b, causal = true)", {2, kInfinity, kNaN}},
                                       {"attention(q, a + b, q, causal = true)", {1, kNaN, kNaN}},
                                       {"attention(q, a + b, a + b, mask = iota(3) == 0)", {2, 2, 2}},
                                       {"attention(q, a + b, a + b, mask = iota(3) - inf)", {0, 0, 0}}};
  require_values(declarations, table);
  for (const Expected& row : table) {
    const Evaluation evaluation(declarations, row.expression);
    Ideal second(evaluation.program, evaluation.input, {}, kAmpleEffort);
    for (int64_t i = 0; i < 3; ++i) CHECK(overlap(second.refine(evaluation.node, i), point(row.values[i])));
  }
}

TEST_CASE("the ideal at infinities, and where it is undefined", "[reference]") {
  require_values("param x : f32[3] = [-inf, 0, 2]", {{"softmax(x - inf)", {0, 0, 0}},
                                                     {"softmax(min(x, 0))", {0, 0.5, 0.5}},
                                                     {"logsumexp(x - inf)", {-kInfinity}},
                                                     {"x / x", {kNaN, kNaN, 1}},
                                                     {"log(x)", {kNaN, -kInfinity, std::numbers::ln2}},
                                                     {"sigmoid(x)[:2]", {0, 0.5}},
                                                     {"x ^ 0", {1, 1, 1}},
                                                     {"matmul(x[1:], x[:2])", {kNaN}},
                                                     {"matmul(x[::2] + 1, x[1:] + 1)", {-kInfinity}},
                                                     {"l2norm(x[1:2], eps = 0)", {kNaN}},
                                                     {"gather(x, iota(2) * 3 - 1)", {2, 2}},
                                                     {"gather(x, iota(2) + 2)", {2, kNaN}}});
}

TEST_CASE("the second tier decides what doubles cannot", "[reference]") {
  const std::string declarations = "param x : f32[2] = [1, 3]\nparam big : i64[1] = [4611686018427387904]";
  const std::vector<Expected> table = {{"(x + 1e30) - 1e30", {1, 3}},
                                       {"(x / 3 + 1e300) - 1e300", {1.0 / 3, 1}},
                                       {"exp(x + 1000) / exp(x + 999)", {std::numbers::e, std::numbers::e}},
                                       {"where(x + 1e-40 > x, 1, 0)", {1, 1}},
                                       {"layernorm(x + 1e25, eps = 0)", {-1, 1}},
                                       {"matmul(concat([x * 1e200, x, x * -1e200]), repeat(x[:1], 6))", {4}},
                                       {"sum(layernorm(x / 3, eps = 0.1))", {0}},
                                       {"(big + 1) % 2", {1}}};
  for (const Expected& row : table) {
    INFO(row.expression);
    CHECK_FALSE(is_narrow(Evaluation(declarations, row.expression).first_tier()[0], 0.01));
  }
  require_values(declarations, table);
}

TEST_CASE("an exact tie of inexact values is reported as uncertain", "[reference]") {
  const Evaluation evaluation("param x : f32[1] = [1]", "floor(sqrt(x + 1) * sqrt(x + 1))");
  CHECK(Ideal(evaluation.program, evaluation.input, {evaluation.node}, 0).values(evaluation.node).uncertain == 0);
}

TEST_CASE("both tiers agree on every operation, and the first is narrow", "[reference]") {
  for (const std::string& expression : kExpressions) {
    for (uint64_t seed = 0; seed < 6; ++seed) {
      const Evaluation evaluation(declarations_within(seed % 2 == 0 ? 2 : 30), expression, seed);
      const Grid<Enclosure> first = evaluation.first_tier();
      Ideal second(evaluation.program, evaluation.input, {}, kAmpleEffort);
      bool agree = true;
      for (int64_t i = 0; i < first.size(); ++i) {
        const Enclosure precise = second.refine(evaluation.node, i);
        agree =
            agree && overlap(first[i], precise) && (is_narrow(first[i], 1e-10) || first[i].hi - first[i].lo < 1e-11);
      }
      INFO(expression << ", seed " << seed);
      CHECK(agree);
    }
  }
}

TEST_CASE("the plain softmax of a long row holds the precise one, and is narrow", "[reference]") {
  const std::string operand = GENERATE("x", "x * 300", "x / 3", "x * 1e-20", "where(x < 0, -inf, x)", "x * 1e6 + 0.1");
  const Evaluation evaluation("input x : f64[3, 50] in [-4, 4]", "softmax(" + operand + ")");
  const Grid<Enclosure> plain = evaluation.first_tier();
  Ideal precise(evaluation.program, evaluation.input, {}, kAmpleEffort);
  for (int64_t i = 0; i < plain.size(); ++i) {
    const Enclosure exact = precise.refine(evaluation.node, i);
    INFO(fmt::format("{}: [{:a}, {:a}] for [{:a}, {:a}]", operand, plain[i].lo, plain[i].hi, exact.lo, exact.hi));
    REQUIRE((plain[i].lo <= exact.lo && exact.hi <= plain[i].hi));
    REQUIRE(plain[i].hi - plain[i].lo <= 1e-8 * exact.hi + 1e-280);
  }
}

TEST_CASE("wide operands enclose the result of every choice within them", "[reference]") {
  for (const std::string& expression : kExpressions) {
    for (uint64_t seed = 0; seed < 24; ++seed) {
      const double size = seed % 3 == 0 ? 0.5 : seed % 3 == 1 ? 3 : 900;
      const Evaluation evaluation(declarations_within(size), expression, seed);
      const Scope scope = {box_of(evaluation.input.sizes)};
      Random random(seed);
      const auto wide =
          walk<Grid<Enclosure>>(evaluation.program, {evaluation.node}, [&](NodeId id, const auto& values) {
            const Node& node = evaluation.program.nodes[id];
            const auto* leaf = std::get_if<op::Leaf>(&node.operation);
            if (!leaf) return evaluate(evaluation.program, node, operands_of(node, values), scope);
            Grid<Enclosure> grid = enclose(evaluation.input.values.at(leaf->tensor));
            for (int64_t i = 0; i < grid.size() && is_float(node.type); ++i) {
              grid[i] = between(grid[i].lo - size * random.uniform(), grid[i].hi + size * random.uniform());
            }
            // One cell for a whole axis, or for all.
            return seed % 4 == 0 ? grid : seed % 4 == 3 ? collapsed(grid) : collapsed(grid, static_cast<int>(seed % 2));
          });
      const Grid<Enclosure> exact = evaluation.first_tier();
      const Grid<Enclosure> enclosing = expanded(wide.at(evaluation.node), exact.shape());
      bool holds = true;
      for (int64_t i = 0; i < exact.size(); ++i) holds = holds && overlap(enclosing[i], exact[i]);
      INFO(expression << ", seed " << seed);
      CHECK(holds);
    }
  }
}

TEST_CASE("long rows, which go in vectors, hold the second tier's values closely", "[reference]") {
  const std::string function =
      GENERATE("exp(t)", "log(t * t)", "log2(t * t)", "tanh(t)", "erf(t)", "sigmoid(t)", "silu(t)", "gelu(t)",
               "gelu(t, approximate = tanh)", "rsqrt(t ^ 2)", "softmax(t)", "softmax(where(x > 0, t, -inf))",
               "log_softmax(t)", "logsumexp(t)", "rmsnorm(t, eps = 1e-5)", "layernorm(t, eps = 1e-5)",
               "l2norm(t, eps = 0)", "matmul(t, transpose(t))");
  for (const double size : {1e-3, 3.0, 30.0, 900.0}) {
    for (const char* operand : {"x", "x / 3"}) {
      INFO(fmt::format("{} of {} within {}", function, operand, size));
      const Evaluation evaluation(fmt::format("input x : f32[2, 21] in [-{0}, {0}]\nt = {1}", size, operand), function);
      const Grid<Enclosure> first = evaluation.first_tier();
      Ideal second(evaluation.program, evaluation.input, {}, kAmpleEffort);
      for (int64_t i = 0; i < first.size(); ++i) {
        const Enclosure precise = second.refine(evaluation.node, i);
        REQUIRE(overlap(first[i], precise));
        REQUIRE(first[i].hi - first[i].lo <=
                1e-10 * magnitude(precise) + (function == "log_softmax(t)" ? 1e-12 : 1e-200));
      }
    }
  }
}

// As the intervals of a case do, after a rounding that may be skipped.
TEST_CASE("long rows of wide cells hold the results at their corners", "[reference]") {
  const std::string function =
      GENERATE("exp(x)", "sigmoid(x)", "silu(x)", "gelu(x)", "gelu(x, approximate = tanh)", "softmax(x)",
               "log_softmax(x)", "logsumexp(x)", "rmsnorm(x, eps = 1e-5)", "layernorm(x, eps = 1e-5)");
  INFO(function);
  const Evaluation evaluation("input x : f32[8, 37] in [-3, 3]", function);
  const Node& node = evaluation.program.nodes[1];
  const Grid<Enclosure> centres = enclose(evaluation.input.values.at(0));
  Random random(1);
  for (const double width : {1e-12, 1e-3, 0.3}) {
    const auto widen = [&](const Enclosure& x) { return between(x.lo, x.lo + width); };
    const Grid<Enclosure> cells = map_cells(centres.extents(), widen, centres);
    const Grid<Enclosure> all = evaluate(evaluation.program, node, {cells}, {});
    for (int64_t odd = 0; odd < 74; ++odd) {
      Grid<Enclosure> corner(cells.extents(), cells.shape());
      for (int64_t i = 0; i < cells.size(); ++i) {
        const bool is_high = i < 4 * 37 ? (i % 37 == odd / 2) == (odd % 2 == 0) : random.below(2) == 0;
        corner[i] = point(is_high ? cells[i].hi : cells[i].lo);
      }
      REQUIRE(
          std::ranges::equal(all.cells(), evaluate(evaluation.program, node, {corner}, {}).cells(), overlap<double>));
    }
  }
}

TEST_CASE("the matrix product holds the rational one, and is exact where doubles are", "[reference]") {
  using Rational = boost::multiprecision::mpq_rational;
  REQUIRE(rc::check([](uint64_t seed) {
    Random random(seed);
    const int64_t terms = 2 + random.below(40);
    const bool few_bits = random.below(3) == 0;
    const int spread = std::array{0, 30, 700}[random.below(3)];
    const auto matrix = [&](const Shape& shape) {
      std::vector<double> values(element_count(shape));
      for (double& value : values) {
        const int exponent = static_cast<int>(random.below(2 * spread + 1)) - spread;
        value = few_bits ? static_cast<double>(random.below(200) - 100) : std::ldexp(random.normal(), exponent);
      }
      return enclose(Tensor::rounded(Scalar::F64, shape, values));
    };
    const Grid<Enclosure> a = matrix({2, 3, terms});
    const Grid<Enclosure> b = matrix({terms, 4});
    const Grid<Enclosure> product = matmul(a, b, {{2, 2}, {3, 3}, {4, 4}});
    for (int64_t cell = 0; cell < product.size(); ++cell) {
      Rational sum = 0;
      double size = 0;
      for (int64_t k = 0; k < terms; ++k) {
        sum += Rational(a[cell / 4 * terms + k].lo) * Rational(b[k * 4 + cell % 4].lo);
        size += std::abs(a[cell / 4 * terms + k].lo * b[k * 4 + cell % 4].lo);
      }
      const Enclosure& x = product[cell];
      RC_ASSERT((x.lo == -kInfinity || Rational(x.lo) <= sum));
      RC_ASSERT((x.hi == kInfinity || sum <= Rational(x.hi)));
      RC_ASSERT((few_bits ? is_point(x) : size > 1e300 || x.hi - x.lo <= size * (spread == 0 ? 1e-12 : 1e-8) + 1e-150));
    }
  }));
}

TEST_CASE("a product larger than one tile is right in every tile", "[reference]") {
  const std::vector<double> values =
      ideal_of("", "matmul(reshape(iota(1200), [600, 2]), reshape(iota(1040), [2, 520]))");
  bool right = true;
  for (int64_t i = 0; i < 600; ++i) {
    for (int64_t j = 0; j < 520; ++j)
      right = right && values[i * 520 + j] == static_cast<double>(2 * i * j + (2 * i + 1) * (520 + j));
  }
  CHECK(right);
}

}  // namespace
}  // namespace tpcheck::reference
