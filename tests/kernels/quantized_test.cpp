// The built-in kernels on codes and scales, against the host's quantizers and decoders.
#include <algorithm>

#include "data/encoded.h"
#include "kernels/cuda/builtin/builtin.h"
#include "numeric/random.h"
#include "tests/kernels/trial.h"

namespace tpcheck::test {
namespace {

using enum Scalar;
using Strings = std::vector<std::string>;

const Strings kDeviceFormats = {"q4_0", "q4_1", "q5_0", "q5_1", "q8_0",   "q8_1",   "q2_k",  "q3_k",
                                "q4_k", "q5_k", "q6_k", "q8_k", "iq4_nl", "iq4_xs", "mxfp4", "nvfp4"};

std::string text_of(const Shape& shape) { return fmt::format("{}", fmt::join(shape, ", ")); }

Strings kernels_of(const Trial& trial) {
  Strings kernels;
  for (const KernelCall& call : cuda::schedule_builtin(trial.program, trial.input).job.calls) {
    kernels.push_back(call.kernel);
  }
  return kernels;
}

// The same f32 values, signs of zeros included.
void require_same(const Tensor& got, const Tensor& wanted) {
  require_close(got, values_of(Tensor::rounded(F32, wanted.shape(), values_of(wanted))));
  for (int64_t i = 0; i < got.size(); ++i) {
    if (got.value(i) == 0 && std::signbit(got.value(i)) != std::signbit(wanted.value(i))) FAIL("the zero at " << i);
  }
}

// Each run of 32 values has its own character: smooth, full of ties, subnormal, huge, or next to a power of two.
Tensor awkward_values(Scalar type, const Shape& shape) {
  Random random(1);
  std::vector<double> values(element_count(shape));
  const auto whole = [&](int64_t most) { return static_cast<double>(random.below(2 * most + 1) - most); };
  for (int64_t first = 0; first < std::ssize(values); first += 32) {
    const int64_t kind = first / 32 % 8;
    const double unit = std::ldexp(1, static_cast<int>(whole(first % 3 == 0 ? 120 : 9)));
    const double peak = std::array{127, 8, 16, 6, 448, 15}[random.below(6)];
    for (int64_t i = first; i < std::min(first + 32, std::ssize(values)); ++i) {
      const double tie = std::clamp(whole(4 * static_cast<int64_t>(peak)) / 2, -peak, peak);
      values[i] = kind < 3    ? random.normal() * unit
                  : kind < 5  ? tie * unit
                  : kind == 5 ? whole(3) * std::ldexp(peak, -149 + static_cast<int>(first % 7))
                  : kind == 6 ? unit * (1 - static_cast<double>(first % 13 + random.below(9)) * 0x1p-24)
                              : std::copysign(0, whole(1));
    }
  }
  return Tensor::rounded(type, shape, values);
}

Tensor random_blocks(BlockFormat format, const Shape& shape) {
  Random random(2);
  const Shape bytes = byte_shape(format, shape);
  std::vector<double> values(element_count(bytes));
  for (double& byte : values) byte = static_cast<double>(random.below(256));
  return decoded(format, shape, Tensor::rounded(U8, bytes, values));
}

void require_as_on_host(const std::string& arguments, const Tensor& x) {
  const Trial trial(fmt::format("input x : {}[{}]\nq = quant(x{})\noutput y : f32 = q", name_of(x.type()),
                                text_of(x.shape()), arguments),
                    {.inputs = {{"x", x}}});
  const Tensor wanted = quantized(trial["q"].encoded()->encoding, x);
  require_same(trial["y"], wanted);
  // The sign and payload of a NaN are open.
  if (std::ranges::any_of(values_of(x), [](double value) { return !std::isfinite(value); })) return;
  const auto* codes = std::get_if<ScaledCodes>(&wanted.encoded()->encoding);
  const int64_t part = (x.size() + 255) / 256 * 256;
  const int64_t gaps_end = codes == nullptr ? 0 : codes->code == ScaledCodes::Code::TwoInt8 ? 2 * part : part;
  const Tensor& bytes = trial["q"].in_memory();
  for (int64_t i = 0; i < bytes.size(); ++i) {
    const bool is_gap = i < gaps_end && i % part >= x.size();
    if (!is_gap && bytes.bits(i) != wanted.in_memory().bits(i)) FAIL("byte " << i << " differs");
  }
}

TEST_CASE("the quantizers write the host's bytes", "[quantized]") {
  const std::string arguments = GENERATE("", ", words = 2", ", q8_0", ", q8_1", ", q8_k", ", q4_0", ", q4_1", ", q5_0",
                                         ", q5_1", ", mxfp4", ", nvfp4");
  const Scalar type = GENERATE(F32, F64, BF16, E4M3, I32);
  INFO(arguments << " of " << name_of(type));
  const int64_t length = arguments == ", q8_k" ? 768 : arguments == ", nvfp4" ? 192 : 96;
  require_as_on_host(arguments, awkward_values(type, {type == F32 ? 151 : 7, length}));

  std::vector<double> special = values_of(awkward_values(F32, {length}));
  special[3] = kNaN;
  special[40] = -kInfinity;
  if (type == F32) require_as_on_host(arguments, vector_of(F32, special));
}

TEST_CASE("the fp8 quantizers write the host's bytes, for any tiles", "[quantized]") {
  const std::string format = GENERATE("e4m3", "e5m2");
  const std::string scale = GENERATE("tensor", "row", "[1, 32]", "[1, 7]", "[4, 50]", "[128, 128]");
  const Shape shape = GENERATE(Shape{1, 1}, Shape{2, 9, 96}, Shape{3, 1301});
  INFO(format << ", " << scale << ", " << to_string(shape));
  const std::string arguments = fmt::format(", {}, scale = {}", format, scale);
  require_as_on_host(arguments, awkward_values(F32, shape));
  require_as_on_host(arguments, Trial(fmt::format("input x : bf16[{}] in [-9, 9]\noutput y = x", text_of(shape)))["x"]);
}

TEST_CASE("any bytes in any block format decode as on the host", "[quantized]") {
  for (uint32_t id = 0; id < 64; ++id) {
    const std::optional<BlockFormat> format = block_format_with_id(id);
    if (!format) continue;
    INFO(name_of(*format));
    const Tensor w = random_blocks(*format, {37, int64_t{3} * layout_of(*format).values});
    const Trial trial(fmt::format("input w : {}[{}]\noutput y : f32 = w", name_of(*format), text_of(w.shape())),
                      {.inputs = {{"w", w}}});
    require_same(trial["y"], w);
  }
}

// A program of `x` and `w`, and the same one on the plain values that they decode to.
class Comparison {
 public:
  // `x` and `w` are types with shapes, and `a` and `b` the expressions that encode them.
  Comparison(const std::string& x, const std::string& a, const std::string& w, const std::string& b, std::string use,
             const std::string& target = "sm_90")
      : use_(std::move(use)),
        trial(fmt::format("input x : {} in [-2, 2]\ninput w : {} in [-1, 1]\na = {}\nb = {}\n{}", x, w, a, b,
                          tail("f32", with_acc("f32"))),
              {.target = target}) {}

  const Tensor& operand(const std::string& name, const std::string& input) const {
    const int index = trial.program.find_tensor(name).value();
    return trial.result.values.contains(trial.program.tensors[index].node) ? trial[name] : trial[input];
  }

  std::vector<double> in_f64() const { return by_sums(with_acc("f64")); }

  // Another expression of `a` and `b`, in f64.
  std::vector<double> by_sums(const std::string& expression) const {
    const auto wide = [](const Tensor& tensor) { return Tensor::rounded(F64, tensor.shape(), values_of(tensor)); };
    const Tensor a = wide(operand("a", "x"));
    const Tensor b = wide(operand("b", "w"));
    const std::string inputs =
        fmt::format("input a : f64[{}]\ninput b : f64[{}]\n", text_of(a.shape()), text_of(b.shape()));
    return values_of(Trial(inputs + tail("f64", expression), {.inputs = {{"a", a}, {"b", b}}})["y"]);
  }

  // Far below what one wrong code would change.
  void require_close_to(const std::vector<double>& wanted) const {
    require_close(trial["y"], wanted, 0, 0x1p-22 * static_cast<double>(trial["x"].shape().back()));
  }

  bool launched(const std::string& kernel) const { return std::ranges::count(kernels_of(trial), kernel) > 0; }

 private:
  std::string with_acc(const std::string& type) const {
    return use_.starts_with("matmul") ? fmt::format("{}, acc = {})", use_.substr(0, use_.size() - 1), type) : use_;
  }

  static std::string tail(const std::string& type, const std::string& expression) {
    return fmt::format("param pick : i32[3] = [2, 0, -1]\noutput y : {} = {}", type, expression);
  }

  std::string use_;

 public:
  const Trial trial;
};

// Against Q8_1, a block of these formats multiplies its offset by the stored sum, and not by the sum of the values.
void add_stored_sums(std::vector<double>& products, const Tensor& a, const Tensor& w) {
  using enum BlockFormat;
  const auto format = std::get<BlockFormat>(w.encoded()->encoding);
  if (format != Q4_0 && format != Q4_1 && format != Q5_0 && format != Q5_1) return;
  const auto half = [](const Tensor& blocks, int64_t block, int field) {
    const int64_t at = block * layout_of(std::get<BlockFormat>(blocks.encoded()->encoding)).bytes + 2 * int64_t{field};
    return decode(blocks.in_memory().bits(at) | blocks.in_memory().bits(at + 1) << 8, F16);
  };
  const int64_t per_row = a.shape()[1] / 32;
  for (int64_t block = 0; block < a.size() / 32; ++block) {
    double gap = half(a, block, 1);
    for (int i = 0; i < 32; ++i) gap -= a.value(32 * block + i);
    for (int64_t row = 0; row < w.shape()[0]; ++row) {
      const int64_t other = row * per_row + block % per_row;
      const double offset = format == Q4_0   ? -8 * half(w, other, 0)
                            : format == Q5_0 ? -16 * half(w, other, 0)
                                             : half(w, other, 1);
      products[block / per_row * w.shape()[0] + row] += offset * gap;
    }
  }
}

TEST_CASE("each block format multiplies each kind of activation in place", "[quantized]") {
  const std::string format = GENERATE(from_range(kDeviceFormats));
  const std::string a = GENERATE("quant(x)", "quant(x, words = 2)", "quant(x, q8_1)", "quant(x, q8_0)", "x");
  const bool thin = GENERATE(true, false);
  INFO(format << " by " << a << (thin ? ", thin" : ""));
  const int block = layout_of(block_format_named(format).value()).values;
  const int k = thin ? 1280 : block == 32 ? 160 : 3 * block;
  const Comparison product(fmt::format("f32[{}, {}]", thin ? 2 : 35, k), a,
                           fmt::format("{}[{}, {}]", format, thin ? 5 : 67, k), "w", "matmul(a, transpose(b))",
                           std::array{"sm_80", "sm_89", "sm_90"}[a.size() % 3]);
  std::vector<double> wanted = product.in_f64();
  if (a == "quant(x, q8_1)") add_stored_sums(wanted, product.trial["a"], product.trial["w"]);
  product.require_close_to(wanted);
  if (a != "x") {
    CHECK(kernels_of(product.trial).size() == 2);
    CHECK(product.launched(thin ? "matvec_integer" : "matmul_integer"));
  } else if (thin) {
    CHECK(kernels_of(product.trial) == Strings{"matvec_decoded"});
  }
}

TEST_CASE("integer dots are exact where the scales are powers of two", "[quantized]") {
  const int64_t rows = GENERATE(1, 65);
  const auto codes = [](int64_t count, uint64_t seed) {
    Random random(seed);
    std::vector<double> values(count * 224);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = i % 32 == 5 ? -127 : static_cast<double>(random.below(255) - 127);
    return Tensor::rounded(F32, {count, 224}, values);
  };
  const Tensor x = codes(rows, 1);
  const Tensor w = codes(9, 2);
  const Trial trial(fmt::format("input x : f32[{}, 224]\ninput w : q8_0[9, 224]\n"
                                "output y : f32 = matmul(quant(x), transpose(w))",
                                rows),
                    {.inputs = {{"x", x}, {"w", quantized(BlockFormat::Q8_0, w)}}});
  std::vector<double> wanted(rows * 9);
  for (int64_t i = 0; i < rows * 9 * 224; ++i) {
    wanted[i / 224] += x.value(i / 224 / 9 * 224 + i % 224) * w.value(i % w.size());
  }
  require_close(trial["y"], wanted);
}

TEST_CASE("encoded rows are read through views", "[quantized]") {
  const auto [x, w, use] = GENERATE(table<std::string, std::string, std::string>({
      {"64", "11, 64", "matmul(a, transpose(b))"},
      {"64", "11, 64", "matmul(b, a)"},
      {"10, 64", "64", "matmul(a, b)"},
      {"13, 64", "70, 64", "matmul(b, transpose(a))"},
      {"2, 1, 9, 64", "3, 10, 64", "matmul(a, transpose(b))"},
      {"2, 64", "12, 64", "matmul(a, transpose(b)[:, 9:2:-2])"},
      {"3, 1, 64", "4, 7, 64", "matmul(a, transpose(gather(b, pick)))"},
      {"3, 12, 64", "4, 17, 64", "matmul(gather(a, pick, axis = 1), gather(transpose(b), pick))"},
      {"5, 4, 64", "6, 2, 64", "matmul(transpose(a, [1, 0, 2]), repeat(transpose(b, [1, 2, 0]), 2, axis = 0))"},
      {"18, 64", "20, 64", "matmul(reshape(a, [2, 9, 64]), transpose(reshape(b, [2, 10, 64])))"},
  }));
  const auto [type, b] = GENERATE(table<std::string, std::string>({{"q5_1", "w"}, {"f32", "quant(w, words = 2)"}}));
  INFO(use << " of " << b);
  const Comparison product("f32[" + x + "]", "quant(x, words = 2)", fmt::format("{}[{}]", type, w), b, use);
  product.require_close_to(product.in_f64());
  CHECK_FALSE(product.launched("dequantize_blocks"));
  CHECK_FALSE(product.launched("dequantize_scaled"));
}

TEST_CASE("other readers get encoded values decoded", "[quantized]") {
  const std::string use = GENERATE("gather(b, pick)", "transpose(gather(transpose(b), pick, axis = 2), [1, 2, 0])",
                                   "reshape(b[1:3], [2, 160, 2])", "abs(b[:, :, 3:40])", "matmul(transpose(b), a)");
  const auto [type, b] = GENERATE(table<std::string, std::string>(
      {{"q4_0", "w"}, {"q2_0", "w"}, {"f16", "quant(w)"}, {"f32", "quant(w, e4m3, scale = [2, 24])"}}));
  INFO(use << " of " << type << " " << b);
  const Comparison view("f32[5, 32]", "quant(x)", type + "[4, 5, 64]", b, use);
  view.require_close_to(view.in_f64());
}

TEST_CASE("plain weights are read in place through a transpose", "[quantized]") {
  const auto [x, a, w, kernel] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {"f32[2, 320]", "quant(x)", "f16[9, 320]", "matvec_plain"},
      {"f32[320]", "quant(x, q8_1)", "bf16[9, 320]", "matvec_plain"},
      {"bf16[3, 12]", "x", "f32[2, 33, 12]", "matvec_plain"},
      {"bf16[5, 40]", "x", "bf16[33, 40]", "small_bf16_bf16"},
      {"f16[120, 40]", "x", "f16[125, 40]", "large_f16_f16"},
      {"i8[5, 48]", "x", "i8[33, 48]", "small_bf16_bf16"},
  }));
  INFO(x << " by " << w);
  const Comparison product(x, a, w, "w", "matmul(a, transpose(b))");
  product.require_close_to(product.in_f64());
  CHECK(product.launched(kernel));
  CHECK_FALSE(product.launched("transpose"));
  CHECK_FALSE(product.launched("copy_strided"));
}

TEST_CASE("plain experts are gathered only for tiles", "[quantized]") {
  const std::string type = GENERATE("f32", "bf16");
  const std::string use = GENERATE("matmul(a, transpose(gather(b, pick)))", "matmul(a, gather(transpose(b), pick))");
  const int rows = GENERATE(1, 20);
  INFO(use << " of " << rows << " rows in " << type);
  const Comparison product(fmt::format("{}[3, {}, 24]", type, rows), "x", type + "[4, 17, 24]", "w", use);
  product.require_close_to(product.by_sums("sum(a[:, :, None] * gather(b, pick)[:, None], acc = f64)"));
  CHECK(product.launched("matvec_plain") == (rows == 1));
  CHECK(std::ranges::count(kernels_of(product.trial), "gather") == (rows == 1 ? 1 : 2));
}

TEST_CASE("a launch touches the codes where it can, and else their decoded copy", "[quantized]") {
  const Trial trial(R"(input x : f32[2, 64] in [-1, 1]
                       param w : q4_0[3, 64] in [-1, 1]
                       output y : f32 = matmul(quant(x), transpose(w))
                       output z : f32 = abs(w))");
  Strings lines;
  for (const LaunchTouches& launch : trial.result.touches) {
    lines.push_back(fmt::format("{} -> {}", fmt::join(launch.reads, ", "), fmt::join(launch.writes, ", ")));
  }
  CHECK(lines == Strings{"x -> quant(x)", "w, quant(x) -> y", "w -> decoded w", "decoded w -> z"});
}

TEST_CASE("fp8 codes multiply on tensor cores, and their scales apply to chunks of K", "[quantized]") {
  const auto [x, w, use] = GENERATE(table<std::string, std::string, std::string>({
      {"19, 203", "2, 37, 203", "matmul(a, transpose(b))"},
      {"120, 100", "100, 125", "matmul(a, b)"},
      {"2, 70, 70", "70, 3", "matmul(transpose(a), b)"},
  }));
  const auto [of_a, of_b] = GENERATE(table<std::string, std::string>(
      {{"tensor", "tensor"}, {"[1, 64]", "[32, 32]"}, {"[64, 96]", "tensor"}, {"row", "row"}, {"[1, 16]", "tensor"}}));
  INFO(use << " with " << of_a << " and " << of_b);
  const Comparison product("f32[" + x + "]", "quant(x, e4m3, scale = " + of_a + ")", "bf16[" + w + "]",
                           "quant(w, e5m2, scale = " + of_b + ")", use, GENERATE("sm_80", "sm_90"));
  product.require_close_to(product.in_f64());
  const bool changes_within_slice = of_a == "[1, 16]" || (of_a == "row" && use != "matmul(a, transpose(b))") ||
                                    (of_a == "[1, 64]" && use == "matmul(transpose(a), b)");
  CHECK(kernels_of(product.trial).back().ends_with("_scaled") != changes_within_slice);
}

// The first term is 2^24 and the others 1, so that each 1 that is added to it alone is lost.
TEST_CASE("no term of an f32 product in any order passes through more than K / 16 + 16 additions", "[quantized]") {
  std::vector<double> terms(1024, 1);
  terms[0] = 0x1p24;
  const Trial trial(R"(input x : f32[1024]
                       param ones : f32[1024, 64] = 1
                       output y : f32 = matmul(repeat(x[None], 64, axis = 0), ones))",
                    {.inputs = {{"x", vector_of(F32, terms)}}});
  require_close(trial["y"], std::vector(trial["y"].size(), 0x1p24 + 1023), 0, 1024.0 / 16 + 16);
}

}  // namespace
}  // namespace tpcheck::test
