// Quantizers and block dots: kernels that sum in parts are inside the rules, and ordinary faults are outside.
#include <fmt/core.h>
#include <rapidcheck.h>

#include <numeric>

#include "data/block_groups.h"
#include "data/encoded.h"
#include "program/parser.h"
#include "program/values.h"
#include "tests/checkers/rules/draws.h"
#include "tests/checkers/rules/subject.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

const std::vector<std::string> kFormats = {"q4_0",    "q4_1",   "q5_0",  "q5_1",    "q8_0",   "q2_k",   "q3_k",
                                           "q4_k",    "q5_k",   "q6_k",  "q8_k",    "iq4_nl", "iq4_xs", "mxfp4",
                                           "nvfp4",   "tq1_0",  "tq2_0", "q1_0",    "q2_0",   "iq1_s",  "iq1_m",
                                           "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"};

// A matvec that never decodes its weights. It multiplies their unsigned codes by the activation's, takes the bias and
// the offsets times the activation's sums away, and adds all these parts in a random order.
class PartsKernel {
 public:
  PartsKernel(const Tensor& activation, const Tensor& weights, Random random)
      : x_(groups_of(activation)), w_(groups_of(weights)), length_(activation.size()), random_(random) {
    const bool has_offsets = w_.form.bias != 0 || w_.form.has_minimum || w_.form.delta != 0;
    takes_sums_ = has_offsets && !x_.sums.empty() && w_.form.length % 32 == 0 && random_.below(2) == 0;
    run_ = takes_sums_ ? 32 : std::min(4 << random_.below(4), w_.form.length);
  }

  Values result() {
    Values rows;
    for (int64_t first = 0; first < std::ssize(w_.codes); first += length_) rows.push_back(row(first));
    return rows;
  }

 private:
  float row(int64_t first) {
    std::vector<float> products;
    std::vector<float> offsets;
    for (int64_t k = 0; k < length_; k += run_) {
      int dot = 0;
      int sum = 0;
      for (int64_t i = k; i < k + run_; ++i) {
        dot += (w_.codes[first + i] + w_.form.bias) * x_.codes[i];
        sum += x_.codes[i];
      }
      const int64_t group = (first + k) / w_.form.length;
      const float scale = x_.scales[k / x_.form.length];
      const float total = takes_sums_ ? x_.sums[k / 32] : scale * static_cast<float>(sum);
      products.push_back(w_.scales[group] * scale * static_cast<float>(dot));
      offsets.push_back(-(w_.scales[group] * static_cast<float>(w_.form.bias) + w_.offsets[group]) * total);
    }
    products.insert(products.end(), offsets.begin(), offsets.end());
    // Left in order, the two kinds of part cancel last.
    if (random_.below(2) == 0) {
      for (int64_t i = std::ssize(products) - 1; i > 0; --i) std::swap(products[i], products[random_.below(i + 1)]);
    }
    return std::accumulate(products.begin(), products.end(), 0.0F);
  }

  BlockGroups x_;
  BlockGroups w_;
  int64_t length_;
  Random random_;
  bool takes_sums_;
  int run_;
};

TEST_CASE("block dots contain every sum in parts", "[quantized]") {
  int telling = 0;
  int cases = 0;
  const bool contained = rc::check([&] {
    const std::string activation = *rc::gen::element<std::string>("q8_1", "q8_1", "q8_0", "q8_k");
    const bool is_given = *rc::gen::element(false, true);
    const std::string text = fmt::format(
        "dim K in 256..512 step 256\ninput x : {}[1, K] in {}\nparam w : {}[3, K] in {}\n"
        "output y : f32 = matmul({}, transpose(w))\n",
        is_given ? activation : "f32", *rc::gen::element<std::string>("[-8, 8]", "[-1e-3, 1e-3]", "[-2000, 2000]"),
        *rc::gen::elementOf(kFormats), *rc::gen::element<std::string>("[-0.25, 0.25]", "[-100, 300]"),
        is_given ? "x" : "quant(x, " + activation + ")");
    const Subject subject(text);
    const uint64_t seed = any_seed();
    for (uint64_t i = 0; i < 8; ++i, ++cases) {
      const Case input = subject.random_case(seed + i);
      const Tensor& x = input.values.at(0);
      const Tensor codes = is_given ? x : quantized(*block_format_named(activation), x, {i % 2 == 0, i % 4 < 2});
      const std::string breach =
          subject.breach(input, PartsKernel(codes, input.values.at(1), Random(seed + i)).result());
      if (!breach.empty()) RC_FAIL(text + breach);
      telling += subject.is_telling(input) ? 1 : 0;
    }
  });
  REQUIRE(contained);
  CHECK(telling == cases);
}

// One query's attention at the scale 1/16, from its dot products with the keys.
Values attended(const Values& dots, const Tensor& values) {
  const double top = *std::max_element(dots.begin(), dots.end());
  double sum = 0;
  double divisor = 0;
  for (int64_t key = 0; key < values.size(); ++key) {
    const double weight = std::exp((dots[key] - top) / 16);
    sum += weight * values.value(key);
    divisor += weight;
  }
  return {round_to(sum / divisor, Scalar::F32)};
}

Subject quantized_attention(const std::string& query, const std::string& keys, int count) {
  return Subject(
      fmt::format("input q : f32[1, 1, 256] in [-8, 8]\nparam k : {1}[1, {2}, 256] in [-1, 1]\n"
                  "input v : f32[1, {2}, 1] in [-1, 1]\n"
                  "output y : f32 = attention(quant(q, {0}), k, v, scale = 1 / 16)",
                  query, keys, count));
}

TEST_CASE("attention contains every sum of its logits in parts", "[quantized]") {
  int telling = 0;
  int cases = 0;
  const bool contained = rc::check([&] {
    const std::string query = *rc::gen::element<std::string>("q8_1", "q8_1", "q8_0");
    const std::string keys = *rc::gen::element<std::string>("q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q4_k", "iq4_nl");
    const Subject subject = quantized_attention(query, keys, 3);
    const uint64_t seed = any_seed();
    for (uint64_t i = 0; i < 4; ++i, ++cases) {
      const Case input = subject.random_case(seed + i);
      const Tensor codes = quantized(*block_format_named(query), input.values.at(0), {i % 2 == 0, i < 2});
      const Values dots = PartsKernel(codes, input.values.at(1), Random(seed + i)).result();
      const std::string breach = subject.breach(input, attended(dots, input.values.at(2)));
      if (!breach.empty()) RC_FAIL(fmt::format("{} by {}: {}", query, keys, breach));
      telling += subject.is_telling(input) ? 1 : 0;
    }
  });
  REQUIRE(contained);
  CHECK(telling == cases);
}

// Each block's sum is almost half a step an element from that of its codes. The first key has offsets of 1.
TEST_CASE("a kernel that reads a query's sums comes near the end of what attention allows", "[quantized]") {
  const Subject subject = quantized_attention("q8_1", "q4_1", 2);
  Values query(256, 0.49 / 127);
  Values keys(512, 0);
  for (size_t i = 0; i < query.size(); i += 32) {
    query[i] = 1;
    keys[i + 1] = -1;
  }
  Case input = subject.case_of({query, {0}, {1, -1}});
  input.values.at(1) = quantized(BlockFormat::Q4_1, Tensor::rounded(Scalar::F32, {1, 2, 256}, keys));
  const Tensor codes = quantized(BlockFormat::Q8_1, input.values.at(0), {.sum_of_inputs = true});
  double found = 0;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const Values output = attended(PartsKernel(codes, input.values.at(1), Random(seed)).result(), input.values.at(2));
    CHECK(subject.allows(input, output));
    found = std::max(found, std::abs(output[0]));
  }
  CHECK(found >= 0.9 * magnitude(subject.allowed(input)[0]));
}

TEST_CASE("blocks that are fitted to constant data have offsets within four times their range", "[quantized]") {
  for (const std::string& format : kFormats) {
    for (const char* data : {"normal(0, 0.5)", "uniform(0.9, 1)", "uniform(-1, -0.9)", "-1"}) {
      const Program program =
          parse_program(fmt::format("param w : {}[4, 256] in [-1, 1] = {}\noutput y : f32 = w", format, data), "w.tp");
      const BlockGroups groups = groups_of(data_values(program.tensors[0], {}, 0));
      double largest = 0;
      for (size_t i = 0; i < groups.scales.size(); ++i)
        largest =
            std::max<double>(largest, std::abs(groups.scales[i]) * groups.form.bias + std::abs(groups.offsets[i]));
      INFO(format << " " << data);
      CHECK(largest <= (layout_of(*block_format_named(format)).has_quantizer ? 1 : 4));
    }
  }
}

struct Form {
  std::string text;
  Encoding encoding;
  double reached;  // The share of the proved error that a search of random inputs finds.
};

const std::vector<Form> kForms = {{"", ScaledCodes{}, 0.99},
                                  {", words = 2", ScaledCodes{ScaledCodes::Code::TwoInt8}, 0.85},
                                  {", e4m3, scale = row", ScaledCodes{ScaledCodes::Code::E4M3, 1, 0}, 0.95},
                                  {", e5m2, scale = row", ScaledCodes{ScaledCodes::Code::E5M2, 1, 0}, 0.95},
                                  {", q8_1", BlockFormat::Q8_1, 0.9},
                                  {", q8_k", BlockFormat::Q8_K, 0.99},
                                  {", q4_0", BlockFormat::Q4_0, 0.99},
                                  {", q5_0", BlockFormat::Q5_0, 0.98},
                                  {", q4_1", BlockFormat::Q4_1, 0.95},
                                  {", q5_1", BlockFormat::Q5_1, 0.95},
                                  {", mxfp4", BlockFormat::MXFP4, 0.95},
                                  {", nvfp4", BlockFormat::NVFP4, 0.95}};

Subject quantizer(const Form& form, Kernels kernels) {
  return Subject(fmt::format("input x : f32[256] in [-7, 7]\noutput y : f64 = quant(x{})", form.text), kernels);
}

TEST_CASE("a search comes near the proved error of each quantizer", "[quantized]") {
  const Form form = GENERATE(from_range(kForms));
  const Subject subject = quantizer(form, Kernels::BuiltIn);
  Random random(1);
  double found = 0;
  for (int trial = 0; trial < 10; ++trial) {
    Values x(256);
    for (size_t i = 0; i < x.size(); ++i) x[i] = i % 16 == 0 ? 7 : i % 16 == 1 ? -7 : 14 * random.uniform() - 7;
    found = std::max(found, subject.greatest_error(subject.case_of({x}), 2));
  }
  INFO("quant(x" << form.text << ")");
  CHECK(found <= subject.proved_error());
  CHECK(found >= form.reached * subject.proved_error());
}

TEST_CASE("a quantizer may not be skipped, be a step off, or have a scale 0.2% off", "[quantized]") {
  const Form form = GENERATE(from_range(kForms));
  const Subject subject = quantizer(form, Kernels::Any);
  Random random(2);
  const Values x = normal_values(256, Scalar::F32, random);
  const Case input = subject.case_of({x});
  const Values right = values_of(quantized(form.encoding, input.values.at(0)));
  INFO("quant(x" << form.text << ")");
  CHECK(subject.allows(input, right));
  CHECK_FALSE(subject.allows(input, x));

  // Away from ties only the scale's last bits are free. MXFP4 has two rules for its scale.
  const std::vector<Enclosure> allowed = subject.allowed(input);
  const auto is_sharp = [](const Enclosure& value) { return value.hi - value.lo <= 1e-5 * magnitude(value); };
  CHECK(std::count_if(allowed.begin(), allowed.end(), is_sharp) >= (contains(form.text, "mxfp4") ? 128 : 250));
  Values scaled = right;
  for (double& value : scaled) value = round_to(value * 1.002, Scalar::F32);
  CHECK_FALSE(subject.allows(input, scaled));
}

TEST_CASE("either tie rule is permitted, and nothing beyond it", "[quantized]") {
  const Subject subject("input x : f32[32] in [-127, 127]\noutput y : f64 = quant(x)");
  const Case input = subject.case_of({{127, 2.5, -0.5, 2.499, 0}});
  const auto allows = [&](Values output) {
    output.resize(32);
    return subject.allows(input, output);
  };
  CHECK(allows({127, 2, 0, 2}));
  CHECK(allows({127, 3, -1, 2}));
  CHECK_FALSE(allows({127, 2, 0, 3}));
  CHECK_FALSE(allows({127, 4, 0, 2}));
  CHECK_FALSE(allows({127, 2, 1, 2}));
}

TEST_CASE("a tiny fp8 tile may lose its values, but gives no NaN", "[quantized]") {
  const Subject subject("input x : f32[2] in [-1, 1]\noutput y : f64 = quant(x, e4m3)");
  const Case input = subject.case_of({{0x1p-120, 0}});
  CHECK(subject.allows(input, {0x1p-120, 0}));
  CHECK(subject.allows(input, {0, 0}));
  CHECK_FALSE(subject.allows(input, {0, kNaN}));
}

// The worst input has the largest weights, and all but one element of each block half a step from its code.
TEST_CASE("the proved error of a quantized matvec is near its worst case", "[quantized]") {
  const Kernels kernels = GENERATE(Kernels::BuiltIn, Kernels::Any);
  const Subject subject(
      "dim K in 32..4096 step 32\ninput x : f32[1, K] in [-8, 8]\nparam w : q4_0[256, K] in [-0.25, 0.25]\n"
      "output y : f32 = matmul(quant(x), transpose(w))",
      kernels);
  const double worst = 4096 * (31.0 / 32) * 0.25 * (8.0 / 127 / 2);
  CHECK(subject.proved_error() >= worst);
  CHECK(subject.proved_error() <= worst * (kernels == Kernels::BuiltIn ? 1.06 : 1.12));
}

TEST_CASE("only a product that reads codes in place is bounded by the order of integer dots", "[quantized]") {
  const auto error = [](const std::string& claim) {
    return Subject("input x : q8_0[1, 4096] in [-8, 8]\nparam w : q8_0[1, 4096] in [-1, 1]\nt = transpose(w)\n" +
                       claim + "output y : f32 = matmul(x, t)",
                   Kernels::BuiltIn)
        .proved_error();
  };
  CHECK(error("") < 0.06);
  CHECK(error("prove finite(t)\n") > 2 * error(""));
}

// The worst row has the same two values in each block: the largest that its norm allows, and then half a step.
TEST_CASE("a normalised row bounds the errors of its quantizer together", "[quantized]") {
  const Subject subject(
      "input x : f32[1, 4096] in [-8, 8]\nparam w : q8_0[4, 4096] in [-1, 1]\n"
      "output y : f32 = matmul(quant(rmsnorm(x, eps = 1e-9)), transpose(w))",
      Kernels::BuiltIn);
  const double worst = 4096 * (31.0 / 32) * std::sqrt(32.0) / 254;
  CHECK(subject.proved_error() >= 0.99 * worst);
  CHECK(subject.proved_error() <= 1.06 * worst);
}

TEST_CASE("an overflowing q8_1 sum spoils only the products that may read it", "[quantized]") {
  const auto is_finite_for = [](const std::string& format, int limit) {
    return is_finite(Subject(fmt::format("input x : f32[1, 256] in [-{1}, {1}]\nparam w : {0}[2, 256] in [-1, 1]\n"
                                         "output y : f32 = matmul(quant(x, q8_1), transpose(w))",
                                         format, limit))
                         .proved_range());
  };
  CHECK(is_finite_for("q4_1", 2040));
  CHECK_FALSE(is_finite_for("q4_1", 2048));
  CHECK_FALSE(is_finite_for("q4_0", 2048));
  CHECK(is_finite_for("q8_0", 4096));
  CHECK(is_finite_for("q6_k", 4096));
}

}  // namespace
}  // namespace tpcheck::test
