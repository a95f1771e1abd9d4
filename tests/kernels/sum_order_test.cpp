// Proofs rest on the orders that sum_order.h gives, so the kernels are held to them bit for bit.
#include "kernels/cuda/builtin/sum_order.h"

#include <set>

#include "numeric/random.h"
#include "tests/kernels/trial.h"

namespace tpcheck::test {
namespace {

using Line = std::vector<double>;

NodeId sum_in(const Program& program) {
  const auto adds = [](const Node& node) {
    return std::holds_alternative<op::Reduce>(node.operation) || std::holds_alternative<op::Matmul>(node.operation);
  };
  return static_cast<NodeId>(std::ranges::find_if(program.nodes, adds) - program.nodes.begin());
}

SumOrder only_order(const Program& program, const Sizes& sizes) {
  const std::vector<SumOrder> orders = cuda::sum_orders(program, sum_in(program), box_of(sizes));
  REQUIRE(orders.size() == 1);
  return orders[0];
}

Line line_of(const Tensor& tensor, int64_t first, int64_t stride, int64_t length) {
  Line line(length);
  for (int64_t k = 0; k < length; ++k) line[k] = tensor.value(first + k * stride);
  return line;
}

TEST_CASE("each reduction adds in the order that is given for it", "[order]") {
  const std::string function = GENERATE("sum", "mean", "cumsum");
  const std::string order = GENERATE("any", "sequential", "pairwise");
  const auto [outer, length, inner, acc] = GENERATE(table<int, int, int, Scalar>({
      {3, 5, 1, Scalar::F32},
      {3, 301, 1, Scalar::F32},
      {4, 63, 1, Scalar::F32},
      {4, 64, 1, Scalar::F32},
      {5, 391, 1, Scalar::F32},
      {9, 644, 1, Scalar::F32},
      {2, 517, 33, Scalar::F32},
      {2, 64, 132, Scalar::F32},
      {2, 77, 31, Scalar::F32},
      {1, 77, 32, Scalar::F32},
      {2, 4095, 1, Scalar::F32},
      {2, 4099, 1, Scalar::F32},
      {4, 65, 1, Scalar::BF16},
      {1, 11, 32, Scalar::F16},
  }));
  const std::string text =
      fmt::format("input x : f32[{}, {}{}] in [-1, 2]\noutput y : f32 = {}(x, axis = 1, order = {}, acc = {})", outer,
                  length, inner > 1 ? fmt::format(", {}", inner) : "", function, order, name_of(acc));
  CAPTURE(text);
  const Trial trial(text);
  SumOrder given = only_order(trial.program, {});
  const int64_t results = function == "cumsum" ? length : 1;
  for (int64_t i = 0; i<trial["y"].size(); i += results> 1000 ? 97 : 1) {
    if (function == "cumsum") given.length = i / inner % length + 1;
    const Line x = line_of(trial["x"], i / inner / results * length * inner + i % inner, inner, length);
    const double sum = add_in_order(given, x, Line(length, 1), fused_add({acc}), Generation::Hopper);
    REQUIRE(trial["y"].value(i) == (function == "mean" ? round_to(sum / length, Scalar::F32) : sum));
  }
}

TEST_CASE("a norm adds its squares in the order that is given for rows", "[order]") {
  const int64_t length = GENERATE(7, 300, 4095, 4100);
  const Trial trial(fmt::format("input x : f32[8, {}] in [-1, 2]\noutput y : f32 = l2norm(x, eps = 0)", length));
  const SumOrder order = cuda::row_orders({}, {length, length}).at(0);
  for (int64_t row = 0; row < 8; ++row) {
    const Line x = line_of(trial["x"], row * length, 1, length);
    const auto squares = static_cast<float>(add_in_order(order, x, x, fused_add({}), Generation::Hopper));
    for (int64_t k = 0; k < 7; ++k)
      REQUIRE(trial["y"].value(row * length + k) == static_cast<float>(x[k]) / std::sqrt(squares));
  }
}

TEST_CASE("each product adds in the order that is given for it", "[order]") {
  struct Lengths {
    int64_t m;
    int64_t n;
    int64_t k;
  };
  const std::vector<std::tuple<std::string, std::string, std::string>> types = {{"f32", "f32", ""},
                                                                                {"f16", "f32", ""},
                                                                                {"f32", "e4m3", ""},
                                                                                {"bf16", "bf16", ""},
                                                                                {"f16", "f16", ""},
                                                                                {"bf16", "f16", ""},
                                                                                {"e4m3", "e5m2", ""},
                                                                                {"f32", "f32", ", order = sequential"},
                                                                                {"f16", "f32", ", order = pairwise"}};
  const std::vector<Lengths> sizes = {{2, 3, 1},   {3, 1, 8},   {3, 1, 77},   {4, 1, 140}, {1, 63, 70},
                                      {1, 64, 70}, {2, 9, 300}, {23, 23, 44}, {1, 2, 4100}};
  std::set<std::string> kernels;
  for (const auto& [a_type, b_type, options] : types) {
    for (const auto& [m, n, k] : sizes) {
      for (const std::string b : {"b", "transpose(b)", "transpose(gather(b, first))"}) {
        const bool in_rows = b != "b";
        const std::string text = fmt::format(
            "input a : {}[{}, {}] in [-1, 2]\ninput b : {}[1, {}, {}] in [-1, 2]\nparam first : i32[1] = 0\n"
            "output y : f32 = matmul(a, {}{})",
            a_type, m, k, b_type, in_rows ? n : k, in_rows ? k : n, b, options);
        for (const auto& [target, generation] :
             {std::pair("sm_90", Generation::Hopper), {"sm_80", Generation::Ampere}, {"sm_89", Generation::Ada}}) {
          CAPTURE(text, target);
          const Trial trial(text, {target});
          const SumOrder order = only_order(trial.program, {});
          for (int64_t i = 0; i < m * n; ++i) {
            const Line column = in_rows ? line_of(trial["b"], i % n * k, 1, k) : line_of(trial["b"], i % n, n, k);
            const double sum =
                add_in_order(order, line_of(trial["a"], i / n * k, 1, k), column, fused_add({}), generation);
            if (trial["y"].value(i) != sum) FAIL(fmt::format("element {} is {}, not {}", i, trial["y"].value(i), sum));
          }
          for (const auto& touch : trial.result.touches) kernels.insert(touch.kernel);
          if (order.lane != SumOrder::Lane::TensorCores || k != 77) break;
        }
      }
    }
  }
  for (const char* kernel : {"matvec_plain", "matrix_by_vector", "vector_by_matrix", "tiled_f32", "tiled_in_parts_f32",
                             "dot_f32", "small_bf16_bf16", "small_f16_f16", "small_tf32_tf32"}) {
    CAPTURE(kernel);
    CHECK(kernels.contains(kernel));
  }
}

TEST_CASE("each tile adds in the same order, whole or cut, and through all its stages", "[order]") {
  const auto [kernel, type, m, n, k] = GENERATE(table<std::string, std::string, int64_t, int64_t, int64_t>({
      {"large_bf16_bf16", "bf16", 128, 128, 100},
      {"large_f16_f16", "f16", 120, 250, 333},
      {"large_tf32_tf32", "tf32", 127, 255, 90},
      {"deep_bf16_bf16", "bf16", 19, 70, 1100},
      {"deep_tf32_tf32", "tf32", 1, 33, 515},
      {"tiled_in_parts_f32", "f32", 70, 132, 50},
      {"matrix_by_vector", "f32", 17, 1, 644},
  }));
  // A transposed f32 vector would go to another kernel.
  const bool in_rows = GENERATE(false, true) && n > 1;
  CAPTURE(kernel, in_rows);
  const Trial trial(fmt::format(
      "input a : {0}[{1}, {2}] in [-1, 2]\ninput b : {0}[{3}, {4}] in [-1, 2]\noutput y : f32 = matmul(a, {5})", type,
      m, k, in_rows ? n : k, in_rows ? k : n, in_rows ? "transpose(b)" : "b"));
  CHECK(trial.result.touches.back().kernel == kernel);
  const SumOrder order = only_order(trial.program, {});
  for (int64_t i = m * n - 1; i >= 0; i -= m * n > 1000 ? 37 : 1) {
    const Line column = in_rows ? line_of(trial["b"], i % n * k, 1, k) : line_of(trial["b"], i % n, n, k);
    REQUIRE(trial["y"].value(i) ==
            add_in_order(order, line_of(trial["a"], i / n * k, 1, k), column, fused_add({}), Generation::Hopper));
  }
}

TEST_CASE("the orders of a box of sizes cover each size in it", "[order]") {
  const std::string result = GENERATE("matmul(a, b)", "matmul(a, transpose(c))", "matmul(a, b, order = pairwise)",
                                      "sum(a)", "sum(b, axis = 0)");
  CAPTURE(result);
  const Program program = parse_program(
      "dim M in 1..200\ndim N in 1..200\ndim K in 1..5000\ninput a : f32[M, K]\ninput b : f32[K, N]\n"
      "input c : f32[N, K]\noutput y : f32 = " +
          result,
      "box.tp");
  Random random(1, result);
  const auto up_to = [&](int64_t most) { return 1 + random.below(std::max<int64_t>(most >> random.below(7), 1)); };
  for (int trial = 0; trial < 200; ++trial) {
    SizeBox box;
    for (const int64_t most : {200, 200, 5000}) {
      const auto [lo, hi] = std::minmax({up_to(most), up_to(most)});
      box.push_back({lo, hi});
    }
    const std::vector<SumOrder> orders = cuda::sum_orders(program, sum_in(program), box);
    for (int inside = 0; inside < 8; ++inside) {
      Sizes sizes;
      for (const Extent extent : box) sizes.push_back(extent.lo + random.below(extent.hi - extent.lo + 1));
      const SumOrder own = only_order(program, sizes);
      // Terms that are left out are zeros.
      Line x(box[2].hi);
      for (int64_t k = 0; k < own.length; ++k) x[k] = round_to(random.normal(), Scalar::F32);
      const auto sum_of = [&](const SumOrder& order) {
        return add_in_order(order, x, x, fused_add({Scalar::BF16}), Generation::Hopper);
      };
      CAPTURE(sizes);
      REQUIRE(std::ranges::any_of(orders, [&](const SumOrder& order) {
        return order.length >= own.length && order.depth() >= own.depth() && sum_of(order) == sum_of(own);
      }));
    }
  }
}

}  // namespace
}  // namespace tpcheck::test
