#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#endif
#include <tpcheck/catch2.h>

#include <cmath>
#include <fstream>
#include <thread>

namespace {

using tpcheck::Computes;
using tpcheck::Tensor;
using tpcheck::Type;
using tpcheck::Verdict;

const std::string kProduct = PROGRAMS "/product.tp";
const std::vector<float> kX = {1, -2, 3, 0.5, 4, -1};

bool contains(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

// x * w * scale. It returns a view of memory that its next call overwrites.
tpcheck::Options with_product(float scale) {
  tpcheck::Options options;
  options.kernel = [scale, y = std::vector<float>()](const tpcheck::Tensors& inputs) mutable {
    const Tensor& x = inputs.at("x");
    y.resize(x.size());
    for (int64_t i = 0; i < x.size(); ++i) y[i] = x.data<float>()[i] * inputs.at("w").data<float>()[i] * scale;
    return tpcheck::Tensors{{"y", Tensor(y.data(), x.shape())}};
  };
  return options;
}

TEST_CASE("the matcher takes a correct kernel, and says what is wrong with another") {
  const std::vector<float> w = {0.5, 1.25, 3};
  std::vector<float> values(kX.size());
  for (size_t row = 0; row < kX.size(); row += 3) {
    const float mean = (kX[row] * kX[row] + kX[row + 1] * kX[row + 1] + kX[row + 2] * kX[row + 2]) / 3;
    for (size_t i = 0; i < 3; ++i) values[row + i] = kX[row + i] / std::sqrt(mean + 1e-5F) * w[i];
  }
  const Tensor x(kX.data(), {2, 3});
  const Tensor y(values.data(), {2, 3});
  REQUIRE_THAT(y, Computes("rmsnorm(x, eps=1e-5) * w", {{"x", x}, {"w", w}}));
  tpcheck::assert_close(y, "n = rmsnorm(x, eps=1e-5)\nn * w", {{"x", x}, {"w", w}});

  values[4] *= 1.0001F;
  const Computes matcher("rmsnorm(x, eps=1e-5) * w", {{"x", x}, {"w", w}});
  CHECK_THAT(y, !matcher);
  CHECK(contains(matcher.describe(), "[1, 1] is outside its allowed values"));
  CHECK_THROWS_AS(tpcheck::assert_close(y, "rmsnorm(x, eps=1e-5) * w", {{"x", x}, {"w", w}}), tpcheck::NotPassed);
  CHECK(Catch::Detail::stringify(y) == "f32[2, 3]");
}

TEST_CASE("what cannot be judged neither matches nor fails to") {
  CHECK(tpcheck::compare(kX, "x + z", {{"x", kX}}).verdict == Verdict::Error);
  CHECK(tpcheck::compare(Tensor(kX, {2, 3}), "x", {{"x", kX}}).verdict == Verdict::Error);
  CHECK_THROWS_AS((!Computes("x + z", {{"x", kX}})).match(kX), tpcheck::NotPassed);
}

TEST_CASE("tensors have strides and narrow types") {
  CHECK_THAT(Tensor(kX.data(), {3, 2}, {1, 3}), Computes("transpose(x)", {{"x", Tensor(kX, {2, 3})}}));
  CHECK_THAT(Tensor(kX.data(), {3, 2}), !Computes("transpose(x)", {{"x", Tensor(kX, {2, 3})}}));
  CHECK_THAT(Tensor(&kX[2], {3}, {-1}), Computes("x", {{"x", std::vector<int32_t>{3, -2, 1}}}));
  // A third is 0x3eaaaaab in f32.
  const Computes third("x / 3", {{"x", Tensor(std::vector<uint16_t>{0x3c00}, Type::F16, {1})}});
  CHECK_THAT(Tensor(std::vector<uint16_t>{0x3eab}, Type::BF16, {1}), third);
  CHECK_THAT(Tensor(std::vector<uint16_t>{0x3eaa}, Type::BF16, {1}), !third);
}

TEST_CASE("a tensor refuses arguments that do not fit") {
  CHECK_THROWS_AS(Tensor(kX, {2, 4}), std::invalid_argument);
  CHECK_THROWS_AS(Tensor(kX, Type::BF16, {6}), std::invalid_argument);
  CHECK_THROWS_AS(Tensor(kX.data(), {-2, -3}), std::invalid_argument);
  CHECK_THROWS_AS(Tensor(kX.data(), {2, 3}, {1}), std::invalid_argument);
  CHECK_THROWS_AS(Tensor(kX.data(), {1LL << 40, 1LL << 40}), std::invalid_argument);
  CHECK_THROWS_AS(Tensor(nullptr, Type::F32, {1}), std::invalid_argument);
  CHECK_THROWS_AS(Tensor(kX).data<double>(), std::invalid_argument);
}

TEST_CASE("a program is checked and proved") {
  tpcheck::Options options;
  options.targets = {"sm_80"};
  options.dims = {{"N", 5}};
  const tpcheck::Report checked = tpcheck::check(kProduct, options);
  INFO(checked.text);
  CHECK(checked.verdict == Verdict::Pass);
  REQUIRE(checked.claims.size() == 1);
  CHECK(checked.claims[0].status == "proved");
  CHECK(checked.claims[0].target == "sm_80");
  CHECK(contains(checked.json, "\"prove error(y) <= 1e-6\""));

  const tpcheck::Bound bound = tpcheck::prove(PROGRAMS).bounds.at(0);
  CHECK(bound.program == kProduct);
  CHECK(bound.hi == 16);
  CHECK(bound.found_error.value() > 0);
  CHECK(bound.found_error.value() <= bound.proved_error.value());

  CHECK(tpcheck::check("absent.tp").verdict == Verdict::Error);
  options.arguments = {"--state", "f64"};
  CHECK_THROWS_AS(tpcheck::check(kProduct, options), std::invalid_argument);
}

TEST_CASE("a function is fuzzed") {
  tpcheck::Options options = with_product(1);
  options.cases = 100;
  CHECK(tpcheck::fuzz(kProduct, options).passed());

  options.kernel = with_product(1.00001F).kernel;
  const tpcheck::Report report = tpcheck::fuzz(kProduct, options);
  CHECK(report.verdict == Verdict::Fail);
  CHECK(report.findings.at(0).kind == "outside-plan");
  CHECK(std::filesystem::exists(report.findings.at(0).case_path));

  options.kernel = [caller = std::this_thread::get_id()](const tpcheck::Tensors&) -> tpcheck::Tensors {
    CHECK(std::this_thread::get_id() == caller);
    throw std::range_error("the kernel's own");
  };
  CHECK_THROWS_AS(tpcheck::fuzz(kProduct, options), std::range_error);
}

TEST_CASE("a checkpoint is audited") {
  const std::string header = R"({"weight": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}  )";
  const uint64_t length = header.size();
  std::ofstream file("model.safetensors");
  file.write(reinterpret_cast<const char*>(&length), sizeof length) << header;
  file.write(reinterpret_cast<const char*>(kX.data()), 24).flush();
  const tpcheck::Report report = tpcheck::audit("model.safetensors");
  INFO(report.text);
  CHECK(report.passed());
  CHECK(contains(report.json, "\"weight\""));
}

}  // namespace
