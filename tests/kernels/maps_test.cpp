// The built-in kernels that do not add: conversions, elementwise functions and layout.
#include <algorithm>
#include <numeric>

#include "core/files.h"
#include "device/process.h"
#include "device/tools.h"
#include "kernels/cuda/builtin/modules.h"
#include "numeric/random.h"
#include "tests/kernels/trial.h"

namespace tpcheck::test {
namespace {

using enum Scalar;

std::vector<Scalar> all_types() {
  std::vector<Scalar> types;
  types.reserve(kFormats.size());
  for (const Format& format : kFormats) types.push_back(scalar_named(format.name).value());
  return types;
}

// Ends, ties and their neighbours in every type, and random values of many sizes; rounded to `type`.
Tensor awkward_values(Scalar type) {
  std::vector<double> values = {0, kInfinity, kNaN, 0.5, 1.5, 2.5};
  for (const Format& format : kFormats) {
    const double ulp = power_of_two(1 - format.precision);
    const double least = power_of_two(format.min_exponent) * ulp;
    const double last_tie = format.highest + power_of_two(exponent_of(format.highest)) * ulp / 2;
    for (const double x : {format.highest, last_tie, 1 + ulp / 2, 1 + 3 * ulp / 2, least, least / 2, least * 1.5}) {
      values.insert(values.end(), {x, x * (1 + 0x1p-52), x * (1 - 0x1p-53), x * (1 + 0x1p-23), x * (1 - 0x1p-24)});
    }
  }
  Random random(1);
  for (int i = 0; i < 300; ++i)
    values.push_back(random.uniform() * power_of_two(static_cast<int>(random.below(60)) - 25));
  for (size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  values.push_back(3);  // An odd count leaves a partial group.
  return vector_of(type, values);
}

double converted(double x, Scalar from, Scalar to, Direction direction, bool saturate) {
  if (is_float(from) || is_float(to) || to == Bool || to == I64 || saturate)
    return round_to(x, to, direction, saturate);
  return decode(static_cast<uint64_t>(static_cast<int64_t>(x)), to);
}

TEST_CASE("every conversion rounds as declared") {
  const Scalar from = GENERATE(from_range(all_types()));
  const Tensor x = awkward_values(from);
  for (const Scalar to : all_types()) {
    for (const std::string options : {"", "(rz)", "(sat)", "(sr)", "(rz, sat)"}) {
      if (to == Bool && !options.empty()) continue;
      CAPTURE(name_of(from), name_of(to), options);
      const Trial trial(
          fmt::format("input x : {}[{}]\noutput y : {}{} = x", name_of(from), x.size(), name_of(to), options),
          {.inputs = {{"x", x}}});
      const Tensor& y = trial["y"];
      REQUIRE(y.type() == to);
      std::vector<double> wanted = values_of(x);
      for (int64_t i = 0; i < x.size(); ++i) {
        const auto by = [&](Direction direction) {
          return converted(x.value(i), from, to, direction, contains(options, "sat"));
        };
        wanted[i] = by(contains(options, "rz") ? Direction::TowardZero : Direction::Nearest);
        if (options != "(sr)") continue;
        const double inward = by(Direction::TowardZero);
        wanted[i] = y.value(i) == inward ? inward : by(x.value(i) < 0 ? Direction::Down : Direction::Up);
      }
      require_close(y, wanted);
    }
  }
}

TEST_CASE("every fp8 value survives a round trip") {
  const Scalar type = GENERATE(E4M3, E5M2);
  std::vector<std::byte> bytes(256);
  for (int i = 0; i < 256; ++i) bytes[i] = static_cast<std::byte>(i);
  const Tensor x(type, {256}, bytes);
  const Trial trial(fmt::format("input x : {0}[256]\nwide : f32 = x\noutput y : {0} = wide", name_of(type)),
                    {.inputs = {{"x", x}}});
  require_close(trial["wide"], values_of(x));
  require_close(trial["y"], values_of(x));
}

TEST_CASE("an i64 is rounded once") {
  constexpr int64_t kBase = int64_t{1} << 60;
  constexpr int64_t kF32Tie = kBase + (kBase >> 24);
  const Trial trial(
      "input x : i64[3]\noutput single : f32 = x\noutput nearest : f64 = x\noutput cut : f64(rz) = x\noutput low : i16 "
      "= x",
      {.inputs = {{"x", i64_vector({kF32Tie + 1, -kBase - 255, kF32Tie})}}});
  require_close(trial["single"], {0x1.000002p60, -0x1p60, 0x1p60});
  require_close(trial["nearest"], {0x1.000001p60, -0x1p60 - 256, 0x1.000001p60});
  require_close(trial["cut"], {0x1.000001p60, -0x1p60, 0x1.000001p60});
  require_close(trial["low"], {1, -255, 0});
}

TEST_CASE("stochastic rounding is unbiased, and follows the case's seed") {
  const auto rounded = [](uint64_t seed) {
    return values_of(Trial("input x : f32[4096] = 1.001953125\noutput y : bf16(sr) = x", {.choice_seed = seed})["y"]);
  };
  // The value is a quarter of the way up, so the count has mean 1024 and deviation 28.
  CHECK(std::abs(std::ranges::count(rounded(1), 1.0078125) - 1024) < 140);
  CHECK(rounded(1) == rounded(1));
  CHECK(rounded(1) != rounded(2));
}

TEST_CASE("a literal is rounded once") {
  // Just above a tie of f32, but its nearest double is the tie.
  require_close(Trial("output y : f32 = 1.00000005960464477539062500000001")["y"], {0x1.000002p0});
  CHECK(Trial("output y : i64 = 9007199254740993")["y"].bits(0) == 9007199254740993);
  require_close(Trial("dim N = 3\noutput y : i32 = iota(N) * N - 1")["y"], {-1, 2, 5});
}

TEST_CASE("functions of one real are accurate, and have their limits at infinity") {
  struct Row {
    const char* expression;
    double (*ideal)(double);
    double absolute_ulps = 0;  // Of 1, for functions that go through 1 + erf or 1 + tanh.
  };
  const Row row = GENERATE(values<Row>({
      {"-x", [](double x) { return -x; }},
      {"abs(x)", std::fabs},
      {"round(x)", std::nearbyint},
      {"floor(x)", std::floor},
      {"ceil(x)", std::ceil},
      {"sqrt(x)", std::sqrt},
      {"rsqrt(x)", [](double x) { return 1 / std::sqrt(x); }},
      {"exp(x)", std::exp},
      {"log(x)", std::log},
      {"log2(x)", std::log2},
      {"tanh(x)", std::tanh},
      {"erf(x)", std::erf},
      {"sin(x)", std::sin},
      {"cos(x)", std::cos},
      {"x ^ 2", [](double x) { return x * x; }},
      {"x ^ 3", [](double x) { return x * x * x; }},
      {"not x", [](double x) { return x == 0 ? 1.0 : 0.0; }},
      {"sigmoid(x)", [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"silu(x)", [](double x) { return x == -kInfinity ? 0 : x / (1 + std::exp(-x)); }},
      {"softplus(x)", [](double x) { return x > 700 ? x : std::log1p(std::exp(x)); }},
      {"gelu(x)", [](double x) { return x == -kInfinity ? 0 : x / 2 * std::erfc(-x / std::sqrt(2)); }, 4},
      {"gelu(x, approximate = tanh)",
       [](double x) { return x < -99 ? 0 : x / (1 + std::exp(-std::sqrt(8 / M_PI) * (x + 0.044715 * x * x * x))); }, 4},
  }));
  const Scalar type = GENERATE(F32, F64);
  CAPTURE(row.expression, name_of(type));
  std::vector<double> values = {0, 1e-30, -1e-30, 1e30, -1e30, 3e38, -3e38, 200, -200, kInfinity, -kInfinity, kNaN};
  for (int i = -160; i <= 160; ++i) values.push_back(i / 8.0 + (i % 4) * 0.01);
  const Tensor x = vector_of(type, values);
  const Trial trial(fmt::format("input x : {0}[{1}]\noutput y : {0} = {2}", name_of(type), x.size(), row.expression),
                    {.inputs = {{"x", x}}});

  std::vector<double> wanted = values_of(x);
  for (double& value : wanted) value = round_to(row.ideal(value), type);
  const double ulp = power_of_two(1 - format_of(type).precision);
  require_close(trial["y"], wanted, 5 * ulp, row.absolute_ulps * ulp);
}

TEST_CASE("functions of two operands broadcast, in every type") {
  const std::map<std::string, double (*)(double, double)> functions = {
      {"a + b", [](double a, double b) { return a + b; }},
      {"a - b", [](double a, double b) { return a - b; }},
      {"a * b", [](double a, double b) { return a * b; }},
      {"a / b", [](double a, double b) { return a / b; }},
      {"min(a, b)", std::fmin},
      {"max(a, b)", std::fmax},
      {"a < b", [](double a, double b) -> double { return a < b; }},
      {"a >= b", [](double a, double b) -> double { return a >= b; }},
      {"a == b", [](double a, double b) -> double { return a == b; }},
      {"a != b", [](double a, double b) -> double { return a != b; }},
      {"a and b", [](double a, double b) -> double { return a != 0 && b != 0; }},
      {"a or b", [](double a, double b) -> double { return a != 0 || b != 0; }},
      {"where(a, b, 7)", [](double a, double b) { return a != 0 ? b : 7; }},
  };
  const std::vector<std::pair<std::string, std::string>> shapes = {
      {"[5, 13]", "[5, 13]"}, {"[3, 7]", "[7]"}, {"[9, 1]", "[1, 10]"},
      {"", "[261]"},          {"", ""},          {"[2, 1, 2, 1, 2, 1, 2, 3]", "[2, 1, 2, 1, 2, 1, 1]"}};
  const Scalar a_type = GENERATE(from_range(all_types()));
  size_t turn = 0;
  for (const Scalar b_type : all_types()) {
    const auto& [a_shape, b_shape] = shapes[turn++ % shapes.size()];
    std::string text = fmt::format("input a : {}{} in [-3, 3]\ninput b : {}{} in [-3, 3]\n", name_of(a_type), a_shape,
                                   name_of(b_type), b_shape);
    int count = 0;
    for (const auto& [expression, ideal] : functions)
      text += fmt::format("output y{} : f64 = {}\n", count++, expression);
    CAPTURE(text);
    const Trial trial(text);

    const Shape& shape = trial["y0"].shape();
    const std::vector<double> a = broadcast(trial["a"], shape);
    const std::vector<double> b = broadcast(trial["b"], shape);
    count = 0;
    for (const auto& [expression, ideal] : functions) {
      const bool wide = b_type == F64 || (a_type == F64 && !expression.starts_with("where"));
      std::vector<double> wanted(a.size());
      for (size_t i = 0; i < a.size(); ++i) wanted[i] = round_to(ideal(a[i], b[i]), wide ? F64 : F32);
      INFO(expression);
      require_close(trial[fmt::format("y{}", count++)], wanted);
    }
  }
}

TEST_CASE("large sums, differences, products and roundings go by sheets") {
  const auto [a_type, b_type] = GENERATE(table<std::string, std::string>({{"f32", "bf16"}, {"f16", "f32"}}));
  const auto [a_shape, b_shape] = GENERATE(table<std::string, std::string>({
      {"[1056]", "[1056]"},
      {"", "[3, 5, 96]"},
      {"[24, 1]", "[1, 68]"},
      {"[3, 16, 1, 12]", "[16, 5, 1]"},
  }));
  CAPTURE(a_type, a_shape, b_shape);
  const Trial trial(fmt::format(R"(input a : {}{} in [-3, 3]
                                   input b : {}{} in [-3, 3]
                                   output total : f32 = a + b
                                   output difference : bf16 = a - b
                                   output product : f16 = b * a)",
                                a_type, a_shape, b_type, b_shape));
  for (const LaunchTouches& launch : trial.result.touches) CHECK(launch.kernel == "map_sheets");
  const std::vector<double> a = broadcast(trial["a"], trial["total"].shape());
  const std::vector<double> b = broadcast(trial["b"], trial["total"].shape());
  const auto require = [&](const Tensor& got, auto function) {
    std::vector<double> wanted(a.size());
    for (size_t i = 0; i < a.size(); ++i) wanted[i] = round_to(round_to(function(a[i], b[i]), F32), got.type());
    require_close(got, wanted);
  };
  require(trial["total"], std::plus());
  require(trial["difference"], std::minus());
  require(trial["product"], std::multiplies());
}

TEST_CASE("integers are exact, wrap, and divide as in NumPy") {
  const Trial small(R"(input a : i32[7] = [7, -7, 7, -7, 5, -2147483648, 16777217]
                       input b : i32[7] = [2, 2, -2, -2, 0, -1, 256]
                       input near : f32 = 16777216
                       output quotient : i64 = a // b
                       output remainder : i64 = a % b
                       output product : i64 = a * b
                       output size : i64 = abs(a)
                       output cube : i64 = b ^ 3
                       output above : bool = a > near)");
  require_close(small["quotient"], {3, -4, -4, 3, 0, -0x1p31, 65536});
  require_close(small["remainder"], {1, 1, -1, -1, 0, 0, 1});
  require_close(small["product"], {14, -14, -14, 14, 0, -0x1p31, 256});
  require_close(small["size"], {7, 7, 7, 7, 5, -0x1p31, 16777217});
  require_close(small["cube"], {8, 8, -8, -8, 0, -1, 16777216});
  require_close(small["above"], {0, 0, 0, 0, 0, 0, 1});

  const Trial wide("input a : i64[2]\noutput next : i64 = a + 1\noutput rises : bool = a < next",
                   {.inputs = {{"a", i64_vector({int64_t{1} << 60, INT64_MAX})}}});
  CHECK(wide["next"].bits(0) == (uint64_t{1} << 60) + 1);
  require_close(wide["rises"], {1, 0});
}

TEST_CASE("layout operations move each element to its place") {
  const Scalar type = GENERATE(from_range(all_types()));
  CAPTURE(name_of(type));
  const Trial trial(fmt::format(R"(input x : {0}[3, 37, 41] in [-100, 100]
                                   input index : i8[2, 2] = [0, -1, 36, 5]
                                   output swapped : {0} = transpose(x)
                                   output rotated : {0} = transpose(x, [2, 0, 1])
                                   output sliced : {0} = x[1:, ::-3, 2:39]
                                   output repeated : {0} = repeat(x, 3, axis = 1)
                                   output doubled : {0} = repeat(x, 2)
                                   output joined : {0} = concat([x, x[:, :5, :]], axis = 1)
                                   output picked : {0} = gather(x, index, axis = 1)
                                   output flat : {0} = reshape(x, [111, 41]))",
                                name_of(type)));
  const auto require_from = [&](const std::string& name, const Shape& shape, auto source) {
    INFO(name);
    REQUIRE(trial[name].shape() == shape);
    require_close(trial[name], rearranged(trial["x"], shape, source));
  };
  const Shape rows = {0, 36, 36, 5};
  require_from("swapped", {3, 41, 37}, [](const Shape& at) { return Shape{at[0], at[2], at[1]}; });
  require_from("rotated", {41, 3, 37}, [](const Shape& at) { return Shape{at[1], at[2], at[0]}; });
  require_from("sliced", {2, 13, 37}, [](const Shape& at) { return Shape{at[0] + 1, 36 - 3 * at[1], at[2] + 2}; });
  require_from("repeated", {3, 111, 41}, [](const Shape& at) { return Shape{at[0], at[1] / 3, at[2]}; });
  require_from("doubled", {3, 37, 82}, [](const Shape& at) { return Shape{at[0], at[1], at[2] / 2}; });
  require_from("joined", {3, 42, 41}, [](const Shape& at) { return Shape{at[0], at[1] % 37, at[2]}; });
  require_from("picked", {3, 2, 2, 41}, [&](const Shape& at) { return Shape{at[0], rows[2 * at[1] + at[2]], at[3]}; });
  require_from("flat", {111, 41}, [](const Shape& at) { return Shape{at[0] / 37, at[0] % 37, at[1]}; });
}

TEST_CASE("concat mixes types by value, and gather gives zero out of range") {
  const Trial trial(R"(input a : bf16[2] = [1.5, -2]
                       input b : i8[3] = [3, -4, -5]
                       output joined : f32 = concat([a, b])
                       output picked : f32 = gather(joined, b + b))");
  require_close(trial["joined"], {1.5, -2, 3, -4, -5});
  require_close(trial["picked"], {0, 0, 0});
}

TEST_CASE("topk is a stable sort") {
  const std::string type = GENERATE("f64", "bf16", "e4m3", "i8", "i64");
  const int length = GENERATE(1, 7, 100, 4099);
  const int count = std::min(length, 7);
  CAPTURE(type, length);
  const Trial trial(
      fmt::format("input x : {0}[3, {1}] in [-9, 9]\noutput values : {0} = topk(x, {2})\n"
                  "output indices : i32 = topk(x, {2}, indices = true)",
                  type, length, count));
  std::vector<double> values;
  std::vector<double> indices;
  for (int row = 0; row < 3; ++row) {
    const auto value = [&](int i) { return trial["x"].value(row * length + i); };
    std::vector<int> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater<>(), value);
    for (int i = 0; i < count; ++i) {
      values.push_back(value(order[i]));
      indices.push_back(order[i]);
    }
  }
  require_close(trial["values"], values);
  require_close(trial["indices"], indices);
}

TEST_CASE("a run gives every node that is not a leaf, in its type and shape") {
  const Trial trial(
      "dim N = 5\ninput x : f16[N]\nn : f16 = reshape(x, [1, N])\noutput y : e5m2 = amax(n) + N * 0.5 + n");
  for (NodeId id = 0; id < std::ssize(trial.program.nodes); ++id) {
    const Node& node = trial.program.nodes[id];
    if (std::holds_alternative<op::Leaf>(node.operation)) continue;
    CHECK(trial.result.values.at(id).type() == node.type);
    CHECK(trial.result.values.at(id).shape() == shape_at(node.shape, trial.input.sizes));
  }
}

TEST_CASE("NVIDIA's assembler takes every built-in kernel") {
  const TemporaryFolder folder;
  const std::string ptxas = find_nvcc().replace_filename("ptxas");
  REQUIRE_FALSE(cuda::embedded_ptx().empty());
  for (const cuda::EmbeddedPtx& family : cuda::embedded_ptx()) {
    write_file(folder.path() / "in.ptx", family.text);
    const bool assembled = run_process({ptxas, "-arch=sm_90", "-O1", "in.ptx"}, folder.path(), folder.path() / "log");
    INFO(family.family << ": " << read_file(folder.path() / "log"));
    CHECK(assembled);
  }
}

}  // namespace
}  // namespace tpcheck::test
