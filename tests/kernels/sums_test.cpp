// The built-in kernels that add: reductions, the normalising operations and matmul.
#include <algorithm>
#include <numeric>

#include "kernels/cuda/builtin/builtin.h"
#include "kernels/cuda/builtin/sums.h"
#include "tests/kernels/trial.h"

namespace tpcheck::test {
namespace {

using enum Scalar;
using Line = std::vector<double>;

// `function` maps each line along `axis` to a line of the result.
template <class Function>
std::vector<double> along(const Tensor& x, int axis, Function function) {
  const int64_t length = x.shape()[axis];
  const int64_t stride = element_count({x.shape().begin() + axis + 1, x.shape().end()});
  std::vector<double> result;
  for (int64_t index = 0; index < x.size() / length; ++index) {
    Line line(length);
    for (int64_t i = 0; i < length; ++i) line[i] = x.value((index / stride * length + i) * stride + index % stride);
    line = function(line);
    result.resize(x.size() / length * line.size());
    for (size_t i = 0; i < line.size(); ++i)
      result[(index / stride * line.size() + i) * stride + index % stride] = line[i];
  }
  return result;
}

double total(const Line& line) { return std::accumulate(line.begin(), line.end(), 0.0); }

template <class Function>
Line each(Line line, Function function) {
  std::ranges::transform(line, line.begin(), function);
  return line;
}

double log_sum_exp(const Line& line) {
  return std::log(total(each(line, [](double x) { return std::exp(x); })));
}

// The terms of each element of a @ b, joined by `add`.
template <class Add>
std::vector<double> products(const Tensor& a, const Tensor& b, const Shape& shape, Add add) {
  const int64_t m = shape[shape.size() - 2];
  const int64_t n = shape.back();
  const int64_t k = a.shape().back();
  Shape a_shape = shape;
  Shape b_shape = shape;
  a_shape.back() = b_shape[shape.size() - 2] = k;
  const std::vector<double> left = broadcast(a, a_shape);
  const std::vector<double> right = broadcast(b, b_shape);
  std::vector<double> result(element_count(shape));
  Line terms(k);
  for (int64_t at = 0; at < std::ssize(result); ++at) {
    for (int64_t i = 0; i < k; ++i) terms[i] = left[at / n * k + i] * right[(at / (m * n) * k + i) * n + at % n];
    result[at] = add(terms);
  }
  return result;
}

// A declared accumulator, for terms whose sums a double holds exactly.
struct Accumulator {
  const char* name;
  Scalar type;
  Direction direction = Direction::Nearest;
  bool saturate = false;

  double round(double x) const {
    if (is_float(type) || saturate) return round_to(x, type, direction, saturate);
    return decode(static_cast<uint64_t>(static_cast<int64_t>(x)), type);
  }

  Line prefixes(const Line& terms) const {
    double sum = 0;
    return each(terms, [&](double term) { return sum = round(sum + term); });
  }

  double pairwise(Line terms) const {
    terms = each(terms, [&](double term) { return round(term); });
    for (size_t step = 1; step < terms.size(); step *= 2) {
      for (size_t i = 0; i + step < terms.size(); i += 2 * step) terms[i] = round(terms[i] + terms[i + step]);
    }
    return terms[0];
  }
};

const std::vector<Accumulator> kAccumulators = {
    {"f64", F64},
    {"f32", F32},
    {"f32(rz)", F32, Direction::TowardZero},
    {"tf32", TF32},
    {"f16", F16},
    {"bf16", BF16},
    {"bf16(rz)", BF16, Direction::TowardZero},
    {"e5m2", E5M2},
    {"e4m3(sat)", E4M3, Direction::Nearest, true},
    {"i8", I8},
    {"u8", U8},
    {"i16(sat)", I16, Direction::Nearest, true},
    {"i32", I32},
    {"i64", I64},
};

TEST_CASE("reductions work along any axis, in every order") {
  const std::string shape = GENERATE("1, 1, 1", "3, 5, 2", "2, 33, 35", "1, 2, 4099", "300, 1, 3");
  const std::string order = GENERATE("any", "sequential", "pairwise");
  const int axis = GENERATE(0, 1, 2);
  CAPTURE(shape, order, axis);
  // Sums of these are exact.
  const Trial trial(fmt::format(R"(input x : e4m3[{0}] in [-4, 4]
                                   output total : f32 = sum(x, axis = {1}, order = {2})
                                   output average : f32 = mean(x, axis = {1}, order = {2})
                                   output running : f32 = cumsum(x, axis = {1}, order = {2})
                                   output soft : f32 = logsumexp(x, axis = {1}, order = {2})
                                   output most : f32 = amax(x, axis = {1})
                                   output least : f32 = amin(x, axis = {1}))",
                                shape, axis, order));
  const auto wanted = [&](auto function) { return along(trial["x"], axis, function); };
  require_close(trial["total"], wanted([](const Line& x) { return Line{total(x)}; }));
  require_close(trial["average"], wanted([](const Line& x) { return Line{round_to(total(x) / x.size(), F32)}; }));
  require_close(trial["running"], wanted([](const Line& x) { return kAccumulators[0].prefixes(x); }));
  require_close(trial["soft"], wanted([](const Line& x) { return Line{log_sum_exp(x)}; }), 0, 2e-5);
  require_close(trial["most"], wanted([](const Line& x) { return Line{std::ranges::max(x)}; }));
  require_close(trial["least"], wanted([](const Line& x) { return Line{std::ranges::min(x)}; }));
}

TEST_CASE("amax and amin are exact in every type") {
  for (const Format& format : kFormats) {
    CAPTURE(format.name);
    const Trial trial(
        fmt::format("input x : {0}[3, 45]\noutput most : {0} = amax(x)\noutput least : {0} = amin(x)", format.name));
    require_close(trial["most"], along(trial["x"], 1, [](const Line& x) { return Line{std::ranges::max(x)}; }));
    require_close(trial["least"], along(trial["x"], 1, [](const Line& x) { return Line{std::ranges::min(x)}; }));
  }
}

TEST_CASE("a declared accumulator and order are followed bit for bit") {
  const Accumulator acc = GENERATE(from_range(kAccumulators));
  const int n = GENERATE(3, 40);  // A team for each sum, and a thread.
  CAPTURE(acc.name, n);
  const Trial trial(fmt::format(R"(input a : {0}[37, 77] in [{1}]
                                   input b : {0}[77, {2}] in [{1}]
                                   output sum_s : f64 = sum(b, axis = 0, acc = {3}, order = sequential)
                                   output sum_p : f64 = sum(b, axis = 0, acc = {3}, order = pairwise)
                                   output scan : f64 = cumsum(b, axis = 0, acc = {3}, order = sequential)
                                   output dot_s : f64 = matmul(a, b, acc = {3}, order = sequential)
                                   output dot_p : f64 = matmul(a, b, acc = {3}, order = pairwise))",
                                is_float(acc.type) ? "f16" : "i8", is_float(acc.type) ? "-5, 9" : "-100, 127", n,
                                acc.name));
  const auto sequential = [&](const Line& x) { return acc.prefixes(x).back(); };
  const auto pairwise = [&](const Line& x) { return acc.pairwise(x); };
  require_close(trial["sum_s"], along(trial["b"], 0, [&](const Line& x) { return Line{sequential(x)}; }));
  require_close(trial["sum_p"], along(trial["b"], 0, [&](const Line& x) { return Line{pairwise(x)}; }));
  require_close(trial["scan"], along(trial["b"], 0, [&](const Line& x) { return acc.prefixes(x); }));
  require_close(trial["dot_s"], products(trial["a"], trial["b"], {37, n}, sequential));
  require_close(trial["dot_p"], products(trial["a"], trial["b"], {37, n}, pairwise));
}

TEST_CASE("an addition is rounded from its exact sum") {
  // No double holds either sum. The first is just below 1, and the second just above a tie of bf16.
  const Trial trial(R"(input x : f32[2] = [1, -1e-30]
                       input z : f32[2] = [1e-30, 1.00390625]
                       output cut : f32 = sum(x, acc = f16(rz), order = sequential)
                       output wide : f64 = sum(x, acc = f64(rz), order = sequential)
                       output near : f32 = sum(z, acc = bf16, order = sequential))");
  require_close(trial["cut"], {1 - 0x1p-11});
  require_close(trial["wide"], {1 - 0x1p-53});
  require_close(trial["near"], {1.0078125});
}

TEST_CASE("a stochastic accumulator does not stagnate") {
  const Trial trial(R"(input x : f32[64, 1024] = 1
                       output stuck : f32 = mean(sum(x, acc = bf16, order = sequential))
                       output free : f32 = mean(sum(x, acc = bf16(sr), order = sequential)))");
  require_close(trial["stuck"], {256});
  require_close(trial["free"], {1024}, 0.03);
}

TEST_CASE("with order = any, no term passes through more than ceil(n / 32) + 10 additions") {
  Job job;
  const cuda::Step step = {job};
  for (int64_t n = 1; n < 1 << 24; n += 1 + n / 50) {
    for (const int64_t side_by_side : {1, 31, 32}) {
      const cuda::Summation plan = cuda::plan_summation(step, {}, n, side_by_side);
      const double depth =
          plan.pairwise ? std::ceil(std::log2(n)) + 1 : count_parts(n, plan.team) + std::log2(plan.team);
      REQUIRE(depth <= count_parts(n, 32) + 10);
    }
  }
}

TEST_CASE("the normalising operations match their formulas") {
  const std::string shape = GENERATE("1, 1", "5, 3", "9, 77", "2, 4099");
  const auto [type, options, tolerance] = GENERATE(table<std::string, std::string, double>({
      {"bf16", "order = any", 2e-6},
      {"e5m2", "order = pairwise", 2e-6},
      {"i8", "order = sequential", 1e-4},
      {"f64", "acc = f64", 1e-13},
      {"f32", "acc = f16, order = pairwise", 5e-3},
  }));
  INFO(shape << "; " << type << "; " << options);
  const Trial trial(fmt::format(R"(input x : {0}[{1}] in [-3, 5]
                                   output soft : f64 = softmax(x, {2})
                                   output logs : f64 = log_softmax(x, {2})
                                   output rms : f64 = rmsnorm(x, eps = 0.25, {2})
                                   output layer : f64 = layernorm(x, eps = 0.25, {2})
                                   output unit : f64 = l2norm(x, eps = 0.25, {2}))",
                                type, shape, options));
  const auto logs = [](const Line& x) { return each(x, [shift = log_sum_exp(x)](double v) { return v - shift; }); };
  const auto scaled = [](const Line& x, double count) {
    const double scale = std::sqrt(total(each(x, [](double v) { return v * v; })) / count + 0.25);
    return each(x, [&](double v) { return v / scale; });
  };
  const auto centred = [](const Line& x) {
    return each(x, [mean = total(x) / x.size()](double v) { return v - mean; });
  };
  const auto wanted = [&](auto function) { return along(trial["x"], 1, function); };
  require_close(trial["soft"],
                wanted([&](const Line& x) { return each(logs(x), [](double v) { return std::exp(v); }); }), tolerance);
  require_close(trial["logs"], wanted(logs), tolerance, tolerance);
  require_close(trial["rms"], wanted([&](const Line& x) { return scaled(x, x.size()); }), tolerance);
  require_close(trial["layer"], wanted([&](const Line& x) { return scaled(centred(x), x.size()); }), tolerance,
                tolerance);
  require_close(trial["unit"], wanted([&](const Line& x) { return scaled(x, 1); }), tolerance);
}

TEST_CASE("the softmax family takes masked and huge rows, and layernorm a large mean") {
  const Tensor x = Tensor::rounded(F32, {3, 2}, Line{-kInfinity, -kInfinity, -kInfinity, 5, 3e38, 3e38});
  const Trial trial(R"(input x : f32[3, 2]
                       input z : f32[2] = [1000001, 1000003]
                       output soft : f32 = softmax(x)
                       output total : f32 = logsumexp(x)
                       output layer : f32 = layernorm(z, eps = 0))",
                    {.inputs = {{"x", x}}});
  require_close(trial["soft"], {0, 0, 0, 1, 0.5, 0.5}, 1e-6);
  require_close(trial["total"], {-kInfinity, 5, 3e38}, 1e-6);
  require_close(trial["layer"], {-1, 1});
}

TEST_CASE("matmul takes any sizes, batches and types, on every target") {
  const auto [a_type, b_type, options, family] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {"bf16", "bf16", "", "bf16_bf16"},
      {"f16", "f16", "", "f16_f16"},
      {"tf32", "tf32", "", "tf32_tf32"},
      {"e4m3", "e5m2", "", "bf16_bf16"},
      {"f16", "i8", "", "f16_f16"},
      {"i8", "i8", ", acc = i32", "i8_i8"},
      {"i8", "u8", ", acc = i32", "i8_u8"},
      {"u8", "i8", ", acc = i32", "u8_i8"},
      {"u8", "bool", ", acc = i32", "u8_u8"},
      {"f32", "bf16", "", "_f32"},
      {"bf16", "bf16", ", order = sequential", "_f32"},
      {"f64", "f32", ", acc = f64", "_f64"},
      {"i16", "i32", ", acc = i32", "dot_i64"},
  }));
  const std::vector<std::pair<std::string, std::string>> shapes = {
      {"1, 1", "1, 1"},     {"1, 301", "301, 1"},        {"17, 33", "33, 9"},   {"2, 1, 5, 7", "3, 7, 35"},
      {"16, 64", "64, 32"}, {"2, 121, 131", "131, 123"}, {"250, 16", "16, 240"}};
  for (const auto& [a_shape, b_shape] : shapes) {
    const std::string text =
        fmt::format("input a : {}[{}] in [-200, 200]\ninput b : {}[{}] in [-200, 200]\noutput y : f64 = matmul(a, b{})",
                    a_type, a_shape, b_type, b_shape, options);
    for (const std::string target : {"sm_80", "sm_89", "sm_90"}) {
      const bool on_tensor_cores = !family.starts_with('_') && !family.starts_with("dot");
      if (!on_tensor_cores && target != "sm_90") continue;
      CAPTURE(text, target);
      const Trial trial(text, {target});
      const double unit = contains(options, "i32") ? 0 : contains(options, "f64") ? 0x1p-53 : 0x1p-24;
      require_close(trial["y"], products(trial["a"], trial["b"], trial["y"].shape(), total), 0,
                    unit * 200 * 200 * 4 * trial["a"].shape().back());

      const std::vector<KernelCall> calls = cuda::schedule_builtin(trial.program, trial.input).job.calls;
      const std::string suffix = family;
      CHECK(std::ranges::any_of(calls, [&](const KernelCall& call) {
        return contains(call.module->text(), "mma.sync") == on_tensor_cores && call.kernel.ends_with(suffix);
      }));
    }
  }
}

TEST_CASE("products with a vector, outer products and sums of rows go by sheets") {
  const auto [a_type, b_type] = GENERATE(table<std::string, std::string>({{"f32", "bf16"}, {"f16", "f32"}}));
  const auto [a_shape, b_shape, kernel] = GENERATE(table<std::string, std::string, std::string>({
      {"128, 128", "128, 1", "matrix_by_vector"},
      {"2, 1, 13, 261", "3, 261, 1", "matrix_by_vector"},
      {"1, 128", "128, 128", "vector_by_matrix"},
      {"3, 1, 77", "2, 1, 77, 131", "vector_by_matrix"},
      {"2, 24, 1", "1, 68", "map_sheets"},
  }));
  CAPTURE(a_type, a_shape, b_shape);
  const Trial trial(fmt::format(R"(input a : {}[{}] in [-1, 1]
                                   input b : {}[{}] in [-1, 1]
                                   output y : f32 = matmul(a, b)
                                   output sums : f32 = sum(a))",
                                a_type, a_shape, b_type, b_shape));
  CHECK(trial.result.touches[0].kernel == kernel);
  require_close(trial["y"], products(trial["a"], trial["b"], trial["y"].shape(), total), 0, 1e-5);
  const auto last = static_cast<int>(trial["a"].shape().size()) - 1;
  require_close(trial["sums"], along(trial["a"], last, [](const Line& x) { return Line{total(x)}; }), 0, 1e-5);
}

TEST_CASE("the padding of a tile does not meet an infinity") {
  const std::string type = GENERATE("bf16", "tf32", "f32");
  const Scalar scalar = scalar_named(type).value();
  const Tensor infinite = Tensor::rounded(scalar, {35, 35}, Line(size_t{35} * 35, kInfinity));
  const Trial trial(fmt::format("input a : {}[35, 35]\noutput y : f32 = matmul(a, a)", type),
                    {.inputs = {{"a", infinite}}});
  require_close(trial["y"], values_of(infinite));
}

}  // namespace
}  // namespace tpcheck::test
