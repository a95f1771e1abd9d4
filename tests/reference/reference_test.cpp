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

const std::vector<std::string> kExpressions = {"-x + z",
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
                                               "x[:, :1] * z[:1, :]"};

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

TEST_CASE("the product on BLAS holds the rational one, and is exact where doubles are", "[reference]") {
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
