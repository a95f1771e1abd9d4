// Block formats, `quant`, states, records, `attention` and `rope`, as the parser sees them.
#include <fmt/core.h>

#include "tests/program/parsing.h"

namespace tpcheck {
namespace {

using test::check_refused;
using test::named;
using test::parse;
using test::tree_of_y;

// Four lines.
const std::string kInferenceHead =
    "dim T in 1..8\n"
    "input x : f32[T, 256]\n"
    "input q : f16[6, T, 16]\n"
    "input k : f16[2, 9, 16]\n";

const Node& value_of(const Program& program, const std::string& name) {
  return program.nodes[named(program, name).node];
}

TEST_CASE("each form of `quant` has its encoding", "[parser]") {
  using Code = ScaledCodes::Code;
  constexpr int64_t kAxis = ScaledCodes::kWholeAxis;
  const std::vector<std::pair<std::string, Encoding>> rows = {
      {"quant(x)", ScaledCodes{Code::Int8, 1, 32}},
      {"quant(x, words = 2)", ScaledCodes{Code::TwoInt8, 1, 32}},
      {"quant(x, q8_1)", BlockFormat::Q8_1},
      {"quant(x, e4m3)", ScaledCodes{Code::E4M3, 1, kAxis}},
      {"quant(x, e5m2, scale = tensor)", ScaledCodes{Code::E5M2, ScaledCodes::kWholeTensor, kAxis}},
      {"quant(x, e4m3, scale = 128)", ScaledCodes{Code::E4M3, 1, 128}},
      {"quant(x, e4m3, scale = [64, 128])", ScaledCodes{Code::E4M3, 64, 128}},
      {"through(x, e4m3, tensor)", ScaledCodes{Code::E4M3, ScaledCodes::kWholeTensor, kAxis}},
      {"through(x, e4m3, [64, 128])", ScaledCodes{Code::E4M3, 64, 128}},
  };
  for (const auto& [expression, encoding] : rows) {
    INFO(expression);
    const Program program = parse(fmt::format(
        "{}function through(a, f, s) = quant(a, f, scale = s)\nz = {}\noutput y = z", kInferenceHead, expression));
    const auto& quantize = std::get<op::Quantize>(value_of(program, "z").operation);
    CHECK((quantize.encoding == encoding));
    CHECK(quantize.use == op::Quantize::Use::Touch);
  }
}

TEST_CASE("a tensor has one quantized activation, and an output its own blocks", "[parser]") {
  const Program program = parse(kInferenceHead + "a = quant(x)\nb = quant(x)\nc : q4_0 = x\noutput y : q4_0 = x");
  CHECK(named(program, "a").node == named(program, "b").node);
  CHECK(std::get<op::Quantize>(value_of(program, "c").operation).use == op::Quantize::Use::Permitted);
  CHECK(std::get<op::Quantize>(value_of(program, "y").operation).use == op::Quantize::Use::Stored);
}

TEST_CASE("a state reads its value at the step's start", "[parser]") {
  const std::string text = kInferenceHead + "state s : bf16[256] = zeros\nnext s = s + x[0]\noutput y = s\n";
  const Program program = parse(text + "prove finite(s) for 10 steps");
  CHECK(tree_of_y(program) == "s");
  CHECK(test::tree(program, named(program, "s").node).starts_with("bf16!(+(s, "));
  CHECK(program.steps->text() == "64");
  CHECK(program.claims[0].steps->text() == "10");
  CHECK(parse(text + "steps 2 * T").steps->integer({4}) == 8);
}

TEST_CASE("--state changes only the float states that accumulate", "[parser]") {
  const ParseOptions options{.state = Scalar::BF16};
  const Program program = parse(R"(
    input x : f32[4]
    param w : f32[3, 4] = 1
    state ring : f32[3, 4] = zeros
    state slot : i32 = 0
    function memory(a) {
      state s : f32[4] = zeros
      next s = 0.5 * s + a
      return s
    }
    c, ring1, slot1 = conv_ring(ring, slot, x, w)
    next ring = ring1
    next slot = slot1
    output y = memory(c))",
                                options);
  CHECK(named(program, "memory.s").type.type == Scalar::BF16);
  CHECK(named(program, "ring").type.type == Scalar::F32);
  CHECK(named(program, "slot").type.type == Scalar::I32);
  CHECK(test::contains(parse(kInferenceHead + "output y = x", options).notes.at(0), "changes nothing"));
  check_refused("state s : f32 = 0\nnext s = s + 1\nsource \"k.cu\"\nlaunch k<<<1, 1>>>(s)", "4:", "cannot change `s`",
                options);
}

TEST_CASE("a record is full unless the program or the options say half", "[parser]") {
  const std::string text = kInferenceHead + "output y = x\n";
  CHECK_FALSE(parse(text).half_record);
  CHECK(parse(text + "record half").half_record);
  CHECK(parse(text + "record full", {.half_record = true}).half_record);
}

TEST_CASE("attention and rope have PyTorch's shapes", "[parser]") {
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"attention(q, k, k[..., :4], causal = true)", "[6, T, 4]"},
      {"attention(q[0], k[0], k[0], scale = 0.5, mask = iota(9) < 3, probs = bf16)", "[T, 16]"},
      {"rope(q, iota(T), base = 1e6, interleaved = true)", "[6, T, 16]"},
      {"rope(transpose(q, [1, 0, 2]), iota(T))", "[T, 6, 16]"},
  };
  for (const auto& [expression, shape] : rows)
    CHECK(to_string(named(parse(fmt::format("{}output y = {}", kInferenceHead, expression)), "y").shape) == shape);
}

TEST_CASE("a fault in blocks, states or attention is named", "[parser]") {
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"param w : q4_k[4, 96]", "a row of `w` is not whole blocks: it has 96 values, and a block of q4_k has 256"},
      {"param w : q8_0[16 * T]", "when T = "},
      {"param w : q8_0", "need an axis"},
      {"param w : q8_0(rz)[32]", "no rounding option"},
      {"param w : q8_0[32] in [1, 2]", "no valid q8_0 block"},
      {"output y : q4_k = x", "cannot round to it"},
      {"y = sum(x, acc = q8_0)", "a scalar type is needed"},
      {"y = quant(q)", "a row of `q` is not whole blocks"},
      {"y = quant(x, words = 3)", "`words` is 1 or 2"},
      {"y = quant(x, q8_1, words = 2)", "`words` is for the int8 form"},
      {"y = quant(x, scale = row)", "`scale` is for e4m3"},
      {"y = quant(x, e4m3, scale = 0)", "at least 1"},
      {"y = quant(x, f16)", "not a format of `quant`"},
      {"state s : f32", "starting values of `s`"},
      {"state s : f32 = 0\noutput y = s", "`s` has no next value"},
      {"next x = x", "`x` is not a state"},
      {"steps 0", "from 1 to"},
      {"prove finite(x) for 3 steps\noutput y = x", "needs a `state`"},
      {"measure finite(x) for 3 steps", "belongs to `prove`"},
      {"record quarter", "not a kind of record"},
      {"y = attention(q, k, x)", "the numbers of keys and values"},
      {"y = attention(q[:5], k, k)", "5 heads are not a multiple of 2"},
      {"y = attention(q, k, k, mask = iota(8) < 3)", "the mask has the shape [8]"},
      {"y = attention(q, k, k, probs = i8)", "must be a float type"},
      {"y = rope(q[..., :3], 0)", "is odd"},
      {"y = rope(q, iota(5))", "the positions have the shape [5]"},
      {"y = rope(q, 0, base = 0)", "finite and positive"},
  };
  for (const auto& [statement, cause] : rows) check_refused(kInferenceHead + statement, "5:", cause);
  check_refused(kInferenceHead + "state s : f32[3] = 0\nnext s = x", "6:", "does not broadcast to [3]");
}

}  // namespace
}  // namespace tpcheck
