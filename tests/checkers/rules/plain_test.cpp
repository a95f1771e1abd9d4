// Holds the rules in vectors to the scalar ones, node by node, on the same operands.
#include <fmt/core.h>

#include "checkers/rules/rules.h"
#include "numeric/random.h"
#include "numeric/vectorized.h"
#include "program/parser.h"
#include "reference/evaluate.h"
#include "reference/walk.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

enum class Pattern {
  Normal,
  Uniform,
  Positive,
  Integers,
  Sparse,
  NearlyConstant,
  EverySize,
  Tiny,
  Large,
  Special,
  Count
};

double draw(Pattern pattern, Random& random) {
  const double x = 2 * random.uniform() - 1;
  switch (pattern) {
    case Pattern::Normal: return 2 * (x + random.uniform() + random.uniform() - 1);
    case Pattern::Positive: return std::abs(x) * 4;
    case Pattern::Integers: return std::round(4 * x);
    case Pattern::Sparse: {
      if (random.below(12) != 0) return 0;
      const double significand = random.below(2) == 0 ? x : 1;
      return std::ldexp(significand, static_cast<int>(random.below(4)));
    }
    case Pattern::NearlyConstant: return random.below(30) == 0 ? 100.5 : 100;
    case Pattern::EverySize: return std::ldexp(x, static_cast<int>(random.below(280)) - 150);
    case Pattern::Tiny: return std::ldexp(x, -40 - static_cast<int>(random.below(40)));
    case Pattern::Large: return x * 100;
    case Pattern::Special:
      return random.below(40) == 0 ? std::array{kInfinity, -kInfinity, kNaN, 0.0}[random.below(4)] : x;
    default: return x;
  }
}

Grid<Enclosure> leaf_of(const TensorDecl& tensor, Pattern pattern, Random& random) {
  const Shape shape = shape_at(tensor.shape, {});
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = draw(pattern, random);
  return reference::enclose(Tensor::rounded(tensor.type.type, shape, values));
}

// The vectors may allow less only by the roundings of doubles, and more only by a hundredth of the tolerance. A
// rounding also moves an end to the nearest value of its type where the scalar rule sees that no member changes.
// A lone product that f32 holds is its own limit in the vectors. The scalar rule's bound on its size is a double's ulp
// larger, and rounds up to the next f32. That allows no other result, since the sum is an f32.
std::string difference(const Enclosure& plain, const Enclosure& scalar, const Operation& operation) {
  const bool rounds = is_rounding(operation);
  const double width = has_reals(scalar) ? scalar.hi - scalar.lo : 0;
  const double to_member = width > 0 && scalar.quantum > -1000 ? power_of_two(scalar.quantum - 1) : 0;
  const double less = width * 1e-6 + (rounds ? to_member : 0);
  const double more = width * 0.01 + (rounds ? to_member : 0) + (width > 0 ? magnitude(scalar) * 0x1p-50 : 0);
  const auto is_near = [&](double own, double other) {
    const double last_sum = round_to(other, Scalar::F32, Direction::Down);
    const bool is_last_sum = std::holds_alternative<op::Matmul>(operation) && own >= last_sum && own <= last_sum + less;
    return own == other || is_last_sum || (own >= other - less && own <= other + more);
  };
  const bool has_quantum =
      plain.quantum == scalar.quantum || !has_reals(scalar) || (plain.quantum < -1074 && scalar.quantum < -1074);
  if (is_near(plain.hi, scalar.hi) && is_near(-plain.lo, -scalar.lo) && plain.specials == scalar.specials &&
      has_quantum)
    return {};
  return fmt::format("[{}, {}] of 2^{} or {}, against [{}, {}] of 2^{} or {}", plain.lo, plain.hi, plain.quantum,
                     plain.specials, scalar.lo, scalar.hi, scalar.quantum, scalar.specials);
}

auto fields(const Enclosure& x) { return std::tuple(x.lo, x.hi, x.quantum, x.specials); }

void compare(const Program& program, Kernels kernels, Pattern pattern, Random& random) {
  const Plan plan(program, kernels);
  Plan scalar = plan;
  scalar.vectors = false;
  walk<Bound>(program, {program.tensors.back().node}, [&](NodeId id, const std::map<NodeId, Bound>& bounds) {
    if (const auto* leaf = std::get_if<op::Leaf>(&program.nodes[id].operation))
      return Bound{leaf_of(program.tensors[leaf->tensor], pattern, random)};
    const auto allowed = [&](const Plan& by, VectorWidth width) {
      limit_vector_width(width);
      return rules::apply(by, id, bounds, {}, rules::Purpose::Case);
    };
    const Grid<Enclosure> portable = allowed(plan, VectorWidth::Portable).computed;
    const Grid<Enclosure> narrow = allowed(plan, VectorWidth::Avx2).computed;
    const Grid<Enclosure> wanted = allowed(scalar, VectorWidth::Avx512).computed;
    Bound bound = allowed(plan, VectorWidth::Avx512);
    std::string first_fault;
    for (int64_t i = 0; i < wanted.size() && first_fault.empty(); ++i) {
      const Operation& operation = program.nodes[id].operation;
      std::string fault =
          difference(bound.computed[i], wanted[i], operation) + difference(portable[i], wanted[i], operation);
      if (fields(narrow[i]) != fields(bound.computed[i])) fault += "AVX2 and AVX-512 differ";
      if (fault.empty()) continue;
      first_fault = fmt::format("`{}` at {}, in pattern {}, for {} kernels: {}", name_of(operation), i,
                                static_cast<int>(pattern), plan.any_kernel() ? "any" : "built-in", fault);
    }
    INFO(first_fault);
    CHECK(first_fault.empty());
    return bound;
  });
}

void compare(const std::string& lines) {
  Random random(1, lines);
  for (const char* type : {"bf16", "f16", "f32"}) {
    for (const char* math : {"fast", "ieee"}) {
      const std::string text = fmt::format(
          "math {1}\ninput x : {0}[5, 77]\ninput w : {0}[77]\ninput m : {0}[77, 11]\ninput b : {0}[11]\n{2}", type,
          math, fmt::format(fmt::runtime(lines), type));
      INFO(text);
      const Program program = parse_program(text, "t.tp");
      for (int pattern = 0; pattern < static_cast<int>(Pattern::Count); ++pattern) {
        for (const Kernels kernels : {Kernels::Any, Kernels::BuiltIn})
          compare(program, kernels, static_cast<Pattern>(pattern), random);
      }
    }
  }
}

TEST_CASE("functions in vectors allow what the scalar rules do", "[rules]") {
  const std::string function =
      GENERATE("exp(t)", "log(t)", "log2(t)", "tanh(t)", "erf(t)", "sigmoid(t)", "silu(t)", "gelu(t)",
               "gelu(t, approximate = tanh)", "softplus(t)", "sqrt(t)", "rsqrt(t)", "t ^ 2", "t * t + w", "t - w",
               "t / w", "exp(t) - 1", "max(t, 0) * abs(w)", "where(t > 0, t, -inf) + w", "where(t > 0, t, -inf) * w",
               "where(t > 0, t, -inf) / w");
  compare("t = x\noutput y : {0} = " + function);
  compare("t : {0} = x * w\noutput y : f32 = " + function);
}

TEST_CASE("so do those that may use tanh.approx", "[rules]") {
  const std::string function = GENERATE("tanh(x)", "sigmoid(x)", "silu(x)", "gelu(x, approximate = tanh)");
  compare("allow tanh.approx\noutput y : f32 = " + function);
}

TEST_CASE("so do roundings", "[rules]") {
  const std::string type = GENERATE("f32", "f16", "bf16", "e4m3", "e5m2", "e4m3(sat)", "f16(sat)", "f32(sat)");
  compare("t : " + type + " = where(w > 0, x, -inf)\noutput y : f32 = t * 2");
  compare("output y : " + type + " = x * w");
  compare("input z : f64[77]\nt : " + type + " = z\noutput y : f64 = t * z + x");
}

TEST_CASE("so do the normalising operations", "[rules]") {
  const std::string function =
      GENERATE("softmax(t)", "log_softmax(t)", "rmsnorm(t, eps = 1e-5)", "layernorm(t, eps = 1e-5)",
               "l2norm(t, eps = 0)", "softmax(where(w > 0, t, -inf))");
  compare("t = x\nn : {0} = " + function + "\noutput y : {0} = n * w");
  compare("t : {0} = x + w\noutput y : f32 = " + function);
}

TEST_CASE("so do matrix products", "[rules]") {
  compare(GENERATE("output y : f32 = matmul(x, m)", "output y : {0} = matmul(x, m) + b",
                   "output y : f32 = b - matmul(x, m)", "t : {0} = x * w\noutput y : f32 = matmul(t, m)",
                   "output y : f32 = matmul(transpose(x), x)", "output y : f32 = matmul(softmax(x), m)"));
}

TEST_CASE("so does attention", "[rules]") {
  compare(GENERATE("output y : f32 = attention(m, m, m, causal = true)",
                   "t : {0} = m * b\noutput y : f32 = attention(t[:3], m, t, mask = w)"));
}

}  // namespace
}  // namespace tpcheck::test
