// A product with one encoded operand adds its decoded values in the order that sum_order.h gives, bit for bit.
#include <set>

#include "data/encoded.h"
#include "kernels/cuda/builtin/sum_order.h"
#include "numeric/random.h"
#include "tests/kernels/trial.h"

namespace tpcheck::test {
namespace {

TEST_CASE("a product of one encoded operand adds in the order that is given for it", "[order][decoded]") {
  // The types of a and b, and the encoding that a is read through.
  const std::vector<std::tuple<std::string, std::string, std::string>> operands = {
      {"f32", "q4_1", ""},     {"q6_k", "bf16", ""},    {"e4m3", "q8_0", ""},     {"f16", "iq2_xs", ""},
      {"f32", "bf16", "int8"}, {"f32", "e4m3", "int8"}, {"f32", "tq2_0", "int8"}, {"f32", "f16", "q8_0"}};
  std::set<std::string> kernels;
  for (const auto& [a_type, b_type, form] : operands) {
    for (const auto& [m, n, k] : {std::tuple(1, 3, 1280), {3, 2, 256}, {2, 2, 256}, {9, 9, 256}, {23, 23, 256}}) {
      const std::string text = fmt::format(
          "input a : {}[{}, {}] in [-1, 2]\ninput b : {}[{}, {}] in [-1, 2]\noutput y : f32 = matmul({}, transpose(b))",
          a_type, m, k, b_type, n, k,
          form.empty()     ? "a"
          : form == "int8" ? "quant(a)"
                           : "quant(a, q8_0)");
      CAPTURE(text);
      const Trial trial(text);
      const NodeId product = trial.program.nodes[trial.program.tensors.back().node].operands.at(0);
      const std::vector<SumOrder> orders = cuda::sum_orders(trial.program, product, {});
      REQUIRE(orders.size() == 1);
      const Encoding encoding = form == "int8" ? Encoding(ScaledCodes()) : Encoding(BlockFormat::Q8_0);
      const std::vector<double> a = values_of(form.empty() ? trial["a"] : as_floats(quantized(encoding, trial["a"])));
      const std::vector<double> b = values_of(trial["b"]);
      for (int i = 0; i < m * n; i += 1 + m * n / 20) {
        REQUIRE(trial["y"].value(i) == add_in_order(orders[0], std::span(a).subspan(i / n * k, k),
                                                    std::span(b).subspan(i % n * k, k), fused_add({}),
                                                    Generation::Hopper));
      }
      for (const auto& touch : trial.result.touches) kernels.insert(touch.kernel);
    }
  }
  for (const char* kernel : {"matvec_decoded", "matvec_plain", "tiled_in_parts_f32", "dot_f32"}) {
    CAPTURE(kernel);
    CHECK(kernels.contains(kernel));
  }
}

// Declares the tensor `name`, and returns an expression for a matrix of its lines, or for its transpose.
std::string some_operand(Random& random, const std::string& name, int64_t lines, int64_t k, bool transposed,
                         std::string& declarations) {
  const auto pick = [&](const std::vector<std::string>& all) { return all[random.below(std::ssize(all))]; };
  const std::string type = pick({"f32", "f32", "bf16", "e4m3", "i8", "q4_1", "q4_1", "q8_0"});
  const bool has_blocks = type.starts_with('q');
  const bool is_stored_across = !has_blocks && random.below(3) == 0;
  declarations += fmt::format("input {} : {}[2, {}, {}] in [-1, 2]\n", name, type, is_stored_across ? k : lines,
                              is_stored_across ? lines : k);
  std::string text = name;
  if (type == "f32" && !is_stored_across) text = pick({text, "quant(" + text + ")", "quant(" + text + ", q8_0)"});
  text = pick({text, text, "gather(" + text + ", picks)", "transpose(transpose(" + text + "))", text + "[1:2]"});
  return transposed != is_stored_across ? "transpose(" + text + ")" : text;
}

TEST_CASE("a product adds in the order that is given for it, however its operands are spelled", "[order][decoded]") {
  Random random(1, "spellings");
  const auto pick = [&](const std::vector<int64_t>& all) { return all[random.below(std::ssize(all))]; };
  int known = 0;
  for (int round = 0; round < 300; ++round) {
    const int64_t m = pick({1, 2, 5, 12});
    const int64_t n = pick({1, 1, 2, 5, 12});
    const int64_t k = pick({32, 96, 160});
    std::string declarations = "param picks : i32[2] = 1\n";
    const std::string a = some_operand(random, "a", m, k, false, declarations);
    const std::string b = some_operand(random, "b", n, k, true, declarations);
    const std::string text = fmt::format("{}output y : f32 = matmul({}, {}, acc = f32)", declarations, a, b);
    CAPTURE(text);
    const Trial trial(text);
    const NodeId product = trial.program.nodes[trial.program.tensors.back().node].operands.at(0);
    const std::vector<SumOrder> orders = cuda::sum_orders(trial.program, product, {});
    if (orders.empty()) continue;
    ++known;
    const Trial operands(
        fmt::format("{}output rows : f32 = {}\noutput columns : f32 = transpose({})", declarations, a, b),
        {.inputs = {{"a", trial["a"]}, {"b", trial["b"]}}});
    const std::vector<double> rows = values_of(operands["rows"]);
    const std::vector<double> columns = values_of(operands["columns"]);
    for (int64_t i = 0; i < m * n; i += 1 + m * n / 12) {
      REQUIRE(trial["y"].value(i) == add_in_order(orders[0], std::span(rows).subspan(i / n * k, k),
                                                  std::span(columns).subspan(i % n * k, k), fused_add({}),
                                                  Generation::Hopper));
    }
  }
  CHECK(known > 150);
}

}  // namespace
}  // namespace tpcheck::test
