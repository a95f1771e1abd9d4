// The standard library's ideal, against plain loops over its formulas.
#include <numeric>

#include "reference/ideal.h"
#include "tests/program/parsing.h"

namespace tpcheck::reference {
namespace {

using Values = std::vector<double>;

class Evaluated {
 public:
  explicit Evaluated(const std::string& text)
      : program_(test::parse(text)), input_(data_case(program_, program_.largest_sizes(), 1)) {}

  Values operator[](const std::string& name) const {
    const NodeId node = test::named(program_, name).node;
    const Tensor tensor = Ideal(program_, input_, {node}, 0).values(node).tensor;
    Values values(tensor.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = tensor.value(static_cast<int64_t>(i));
    return values;
  }

 private:
  Program program_;
  Case input_;
};

std::string inputs(std::initializer_list<std::pair<const char*, const char*>> shapes) {
  std::string text;
  for (const auto& [name, shape] : shapes) text += fmt::format("input {} : f32[{}] in [-1, 1]\n", name, shape);
  return text;
}

double dot(const double* a, const double* b, int count) { return std::inner_product(a, a + count, b, 0.0); }

void check_near(const Values& got, const Values& wanted) {
  REQUIRE(got.size() == wanted.size());
  for (size_t i = 0; i < got.size(); ++i) CHECK(std::abs(got[i] - wanted[i]) < 1e-12);
}

TEST_CASE("delta_rule gives head h the keys of head h mod Hk", "[standard]") {
  const int key_heads = GENERATE(1, 2, 4);
  const Evaluated at(
      fmt::format("dim G = {}\n", key_heads) +
      inputs({{"s", "4, 3, 5"}, {"q", "G, 5"}, {"k", "G, 5"}, {"v", "4, 3"}, {"alpha", "4"}, {"beta", "4"}}) +
      "output o, s1 = delta_rule(s, q, k, v, alpha, beta)");
  const Values s = at["s"], q = at["q"], k = at["k"], v = at["v"], alpha = at["alpha"], beta = at["beta"];
  Values o, s1;
  for (size_t row = 0; row < 12; ++row) {
    const size_t head = row / 3;
    const size_t key = head % key_heads * 5;
    const double c = beta[head] * (v[row] - alpha[head] * dot(&s[row * 5], &k[key], 5));
    for (size_t j = 0; j < 5; ++j) s1.push_back(alpha[head] * s[row * 5 + j] + c * k[key + j]);
    // In real arithmetic, the output reads the new memory.
    o.push_back(dot(&s1[row * 5], &q[key], 5) / std::sqrt(5.0));
  }
  check_near(at["o"], o);
  check_near(at["s1"], s1);
}

TEST_CASE("conv_ring is a causal convolution", "[standard]") {
  const Evaluated at(inputs({{"x", "7, 2"}, {"w", "3, 2"}}) + R"(
    param ring : f32[3, 2] = zeros
    slot = 0
    for p in 0..6 { output y, ring1, slot1 = conv_ring(ring, slot, x[p], w)
      ring, slot = ring1, slot1
    })");
  const Values x = at["x"], w = at["w"];
  for (int p = 0; p < 7; ++p) {
    Values y(2);
    for (int t = std::max(0, 2 - p); t < 3; ++t) {
      for (int c = 0; c < 2; ++c) y[c] += w[t * 2 + c] * x[(p - 2 + t) * 2 + c];
    }
    check_near(at[fmt::format("y.{}", p)], y);
  }
}

TEST_CASE("ssm_scan decays, adds its input, and then reads", "[standard]") {
  const Evaluated at(inputs({{"h", "3, 2"}, {"x", "3"}, {"dt", "3"}, {"a", "3, 2"}, {"b", "2"}, {"c", "2"}}) +
                     "output y, h1 = ssm_scan(h, x, dt, a, b, c)");
  const Values h = at["h"], x = at["x"], dt = at["dt"], a = at["a"], b = at["b"], c = at["c"];
  Values y(3), h1(6);
  for (int i = 0; i < 6; ++i) {
    h1[i] = std::exp(dt[i / 2] * a[i]) * h[i] + dt[i / 2] * b[i % 2] * x[i / 2];
    y[i / 2] += h1[i] * c[i % 2];
  }
  check_near(at["y"], y);
  check_near(at["h1"], h1);
}

TEST_CASE("route picks the likeliest experts, and expert_matmul applies them", "[standard]") {
  const Evaluated at(inputs({{"x", "2, 5"}, {"w", "4, 3, 5"}, {"down", "4, 1, 3"}}) + R"(
    param logits : f32[2, 4] = [[0, 2, -1, 1], [3, 0, 0.5, 0]]
    output weights, experts = route(logits, 2)
    output raw = route(logits, 1, normalize = false)[0]
    output h = expert_matmul(x, w, experts)
    output y = expert_matmul(h, down, experts))");
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  const std::vector<size_t> experts = {1, 3, 0, 2};
  check_near(at["experts"], {1, 3, 0, 2});
  check_near(at["weights"], {sigmoid(1), sigmoid(-1), sigmoid(2.5), sigmoid(-2.5)});
  check_near(at["raw"],
             {1 / (std::exp(-2) + 1 + std::exp(-3) + std::exp(-1)), 1 / (1 + 2 * std::exp(-3) + std::exp(-2.5))});
  const Values x = at["x"], w = at["w"], down = at["down"];
  Values h, y;
  for (size_t i = 0; i < 4; ++i) {
    for (size_t n = 0; n < 3; ++n) h.push_back(dot(&x[i / 2 * 5], &w[(experts[i] * 3 + n) * 5], 5));
    y.push_back(dot(&h[i * 3], &down[experts[i] * 3], 3));
  }
  check_near(at["h"], h);
  check_near(at["y"], y);
}

TEST_CASE("a library call is recorded, and its faults are the caller's", "[standard]") {
  const std::string head = "dim H in 1..4\n" + inputs({{"s", "H, 3, 5"}, {"k", "1, 5"}, {"v", "H, 3"}});
  const Program program = test::parse(head + "o, _ = delta_rule(s, -k, k, v, 0.5, beta = 1)\noutput y = o");
  REQUIRE(program.library_calls.size() == 1);
  const LibraryCall& call = program.library_calls[0];
  std::vector<std::string> arguments;
  arguments.reserve(call.arguments.size());
  for (const NodeId id : call.arguments) arguments.push_back(test::tree(program, id));
  CHECK(arguments == std::vector<std::string>{"s", "-(k)", "k", "v", "0.5", "1"});
  CHECK(call.results == std::vector<NodeId>{test::named(program, "o").node, -1});
  CHECK(call.location.line == 5);
  test::check_refused(head + "o, _ = delta_rule(s, k, k, k, 1, 1)", "5:8:", "v must be [H, 3], and is [1, 5]");
  CHECK(test::parse(head + "function route(a) = a\noutput y = route(v)").library_calls.empty());
}

}  // namespace
}  // namespace tpcheck::reference
