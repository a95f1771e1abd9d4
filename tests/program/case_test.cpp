#include "program/case.h"
#include "data/for_each_value.h"

#include <tbb/task_arena.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/files.h"
#include "data/safetensors.h"
#include "program/case_source.h"
#include "tests/program/parsing.h"

namespace tpcheck {
namespace {

using test::check_refused;
using test::contains;
using Values = std::vector<double>;

Program declaring(const std::string& text, const ParseOptions& options = {}) {
  return test::parse(text + "\noutput y : bf16 = [1, 2]", options);
}

Tensor tensor(Scalar type, const Shape& shape, const Values& values) { return Tensor::rounded(type, shape, values); }
Tensor zeros(const Shape& shape) { return tensor(Scalar::F32, shape, Values(element_count(shape))); }

// Of the first tensor.
Values drawn(const std::string& declaration, uint64_t seed = 1) {
  const Program program = declaring(declaration);
  return values_of(data_case(program, program.largest_sizes(), seed).values.at(0));
}

struct Files {
  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "f.safetensors";

  const std::filesystem::path& holding(const TensorFile& file) const {
    write_safetensors(path, file);
    return path;
  }
};

TEST_CASE("a value range is the declared one rounded inward", "[case]") {
  const auto ends = [](const std::string& declaration) {
    const Range range = value_range(declaring("dim N in 2..9\ninput x : " + declaration).tensors[0], {{3, 5}});
    return Values{range.lo, range.hi};
  };
  CHECK(ends("bf16 in [-0.1, 0.1]") == Values{-0x1.98p-4, 0x1.98p-4});
  CHECK(ends("f64 in [0.1, 0.2]") == Values{0.1, std::nextafter(0.2, 0)});
  CHECK(ends("f16") == Values{-65504, 65504});
  CHECK(ends("f16 in [-inf, 1e9]") == Values{-kInfinity, 65504});
  CHECK(ends("e4m3 in [-inf, inf]") == Values{-448, 448});
  CHECK(ends("i8 in [-1000, 2.5]") == Values{-128, 2});
  CHECK(ends("i32 in [-N, N - 1]") == Values{-5, 4});
  CHECK(ends("bool") == Values{0, 1});
}

TEST_CASE("written data is rounded once, as declared", "[case]") {
  CHECK(drawn("param p : bf16[2, 2] = [[0.1, -1], [1 / 3, 1.00390625000000000000001]]") ==
        Values{0x1.9ap-4, -1, 0x1.56p-2, 1 + 0x1p-7});
  CHECK(drawn("param p : bf16(rz)[2] = 0.1") == Values{0x1.98p-4, 0x1.98p-4});
  CHECK(drawn("param p : e4m3(sat)[1, 2] = [1000, -inf]") == Values{448, -448});
  CHECK(drawn("param p : f32[2] = [0, -inf]") == Values{0, -kInfinity});
  CHECK(drawn("scratch s : bool[2] = [true, false]") == Values{1, 0});
  CHECK(constant_part(declaring("param p : i64 = 2^63 - 1"), {}).values.at(0).bits(0) == INT64_MAX);
}

TEST_CASE("random data fills its range and stays inside it, in every type", "[case]") {
  for (const Format& format : kFormats) {
    for (const char* rest : {"", " in [-0.7, 100.3]", " in [-inf, inf]", " in [0, 1.1] = normal(0.5, 1e308)",
                             " in [-1.1, 1.1] = uniform(-9, 9)"}) {
      const std::string declaration = "input x : " + std::string(format.name) + "[2000]" + rest;
      INFO(declaration);
      const Range range = value_range(declaring(declaration).tensors[0], {});
      const double lo = std::max(range.lo, format.lowest);
      const double hi = std::min(range.hi, format.highest);
      const Values values = drawn(declaration);
      CHECK(std::all_of(values.begin(), values.end(), [&](double x) { return x >= lo && x <= hi; }));
      CHECK(*std::min_element(values.begin(), values.end()) <= 0.95 * lo + 0.05 * hi);
      CHECK(*std::max_element(values.begin(), values.end()) >= 0.05 * lo + 0.95 * hi);
    }
  }
  const Values dice = drawn("input x : i8[6000] = uniform(1, 6)");
  for (int face = 1; face <= 6; ++face) CHECK(std::abs(std::count(dice.begin(), dice.end(), face) - 1000) < 150);
  const Values bell = drawn("input x : f32[10000] = normal(3, 0.5)");
  CHECK(std::abs(std::accumulate(bell.begin(), bell.end(), 0.0) / 10000 - 3) < 0.025);
}

TEST_CASE("random data depends on the name and index, and on the seed only if it varies", "[case]") {
  const std::string input = "input x : f64[100000] in [0, 1]";
  const Values values = drawn(input);
  CHECK(std::set(values.begin(), values.end()).size() == values.size());
  CHECK((tbb::task_arena(1).execute([&] { return drawn(input); }) == values));
  CHECK(drawn(input, 2)[0] != values[0]);
  CHECK(drawn("input z : f64 in [0, 1]")[0] != values[0]);
  const Values constant = drawn("param w : f32[40000] = normal(0, 1)", 1);
  const Values shorter = drawn("param w : f32[20000] = normal(0, 1)", 2);
  CHECK(std::equal(shorter.begin(), shorter.end(), constant.begin()));
  CHECK(constant_part(declaring("input x : f32 = 1\nparam p : f32\nscratch s : f32\nscratch t : f32 = zeros"), {})
            .values.size() == 1);
}

TEST_CASE("load rounds a checkpoint's values and keeps them as the ideal", "[case]") {
  const Files files;
  const double third = 1.0F / 3;
  const ParseOptions options = {{},
                                files.holding({{{"model.w", tensor(Scalar::F32, {1, 2}, {third, 1e5})},
                                                {"bad", tensor(Scalar::F16, {2}, {0, kNaN})},
                                                {"many", tensor(Scalar::F32, {4000}, Values(4000, 1 + 0x1p-9))}}})};
  const auto loaded = [&](const std::string& declaration) { return data_case(declaring(declaration, options), {}, 0); };
  const Case rounded = loaded("checkpoint \"replaced\"\nparam w : bf16[1, 2] = load(\"model.w\")");
  CHECK(values_of(rounded.values.at(0)) == Values{0x1.56p-2, 99840});
  CHECK(values_of(rounded.ideals.at(0)) == Values{third, 1e5});
  CHECK(values_of(loaded("param w : f16(rz, sat)[1, 2] = load(\"model.w\")").values.at(0)) ==
        Values{0x1.554p-2, 65504});
  CHECK(loaded("param w : f32[1, 2] = load(\"model.w\")").ideals.empty());
  const Values stochastic = values_of(loaded("param w : bf16(sr)[4000] = load(\"many\")").values.at(0));
  CHECK(std::abs(std::count(stochastic.begin(), stochastic.end(), 1 + 0x1p-7) - 1000) < 140);

  const Program varying = declaring("input x : bf16[1, 2] = load(\"model.w\")", options);
  write_case(varying, data_case(varying, {}, 0), files.folder.path() / "case");
  CHECK(read_case(varying, CaseSource::at(files.folder.path() / "case")).ideals.at(0).value(0) == third);

  check_refused("param w : f32[1, 2] = load(\"w\")", "1:28", "no tensor `w`; did you mean `model.w`?", options);
  check_refused("param w : f32[2, 1] = load(\"model.w\")", "1:23", "has [1, 2]: declare it as stored", options);
  check_refused("param w : f16[1, 2] = load(\"model.w\")", "1:23", "the value 100000 of `model.w[0, 1]`", options);
  check_refused("param w : f32[1, 2] in [0, 1] = load(\"model.w\")", "1:33", "outside its range [0, 1]", options);
  check_refused("param w : f32[2] = load(\"bad\")", "1:20", "is NaN", options);
  check_refused("checkpoint \"gone\"\nparam w : f32 = load(\"w\")", "2:17", "checkpoint folder/gone: cannot read");

  const Files cut;
  write_file(cut.path, read_file(files.path).substr(0, 1000));
  check_refused("\nparam w : f32[2] = load(\"bad\")", "2:20", "f.safetensors: the file is truncated", {{}, cut.path});
}

TEST_CASE("a saved case replays, with the dims that no shape shows", "[case]") {
  const Files files;
  const std::string text =
      "dim N in 1..9\ndim S in 1..9\ninput x : tf32[N]\ninput s : bool\nparam p : e5m2[2]\nparam c : f32 = 3";
  const Program program = declaring(text);
  const Case saved = data_case(program, {4, 7}, UINT64_MAX);
  write_case(program, saved, files.path);
  CHECK(read_safetensors(files.path).tensors.size() == 3);
  const CaseSource source = CaseSource::at(files.path);
  const Case read = read_case(program, source);
  CHECK(read.sizes == saved.sizes);
  CHECK(read.choice_seed == UINT64_MAX);
  CHECK(read.origin == saved.origin);
  for (const auto& [index, values] : saved.values) {
    CHECK(read.values.at(index).type() == values.type());
    CHECK(values_of(read.values.at(index)) == values_of(values));
  }
  CHECK(contains(test::error_from([&] { read_case(declaring(text, {{{"S", 2}}}), source); }), "pass --dim S=7"));
  CHECK_THROWS_AS(read_case(program, CaseSource::at(files.holding({{}, {{"tpcheck.version", "2"}}}))), Unsupported);
}

TEST_CASE("sizes follow from the shapes of another tool's file", "[case]") {
  const Files files;
  const Program program = declaring(
      "dim N in 1..1000000\ndim M in 2..1000000 step 2\ndim Open in {3, 5}\n"
      "input a : bf16[N + M]\ninput b : bf16[2 * N + 1]");
  const auto sizes = [&](const Shape& a, const Shape& b) {
    return read_case(program, CaseSource::at(files.holding({{{"a", zeros(a)}, {"b", zeros(b)}, {"extra", zeros({})}}})))
        .sizes;
  };
  CHECK(sizes({11}, {7}) == Sizes{3, 8, 5});
  CHECK(contains(test::error_from([&] { sizes({11}, {8}); }), "has the shape [8], and the program's is [2 * N + 1]"));
  CHECK(test::error_from([&] { sizes({11}, {9}); }).starts_with("5:7: `b` in"));
  CHECK(contains(test::error_from([&] { sizes({2}, {3}); }), "with N in 1..1000000 and M in 2..1000000 step 2"));
  CHECK(contains(test::error_from([&] { sizes({11, 1}, {7}); }), "has the shape [11, 1]"));
}

TEST_CASE("another dtype is read only where every value fits", "[case]") {
  const Files files;
  const auto read = [&](const std::string& declaration, const Tensor& given) {
    return read_case(declaring("input x : " + declaration), CaseSource::at(files.holding({{{"x", given}}})))
        .values.at(0);
  };
  const auto refused = [&](const std::string& declaration, const Tensor& given) {
    return test::error_from([&] { read(declaration, given); });
  };
  CHECK(read("bf16", tensor(Scalar::F64, {}, {1.5})).bits(0) == 0x3fc0);
  CHECK(values_of(read("i8[2]", tensor(Scalar::I64, {2}, {-128, 127}))) == Values{-128, 127});
  CHECK(contains(refused("i8[2]", tensor(Scalar::I64, {2}, {0, 128})), "is 128, which i8 does not hold"));
  CHECK(contains(refused("tf32", tensor(Scalar::F32, {}, {0.1})), "which tf32 does not hold"));
  CHECK(contains(refused("bool", tensor(Scalar::U8, {}, {2})), "which bool does not hold"));
  CHECK(contains(refused("f64", Tensor(Scalar::I64, {}, std::vector(8, std::byte{0x7f}))), "which f64 does not hold"));
  CHECK(contains(refused("f32 in [0, 1]", tensor(Scalar::F32, {}, {2})), "is 2, outside its range [0, 1]"));
  CHECK(contains(refused("f32", tensor(Scalar::F32, {}, {kNaN})), "outside the finite values of f32"));

  const auto outputs = [&](const std::string& name, const Tensor& given) {
    return read_results(declaring(""), {}, CaseSource::at(files.holding({{{name, given}}})))(0).at(0);
  };
  const Tensor faulty = outputs("y", tensor(Scalar::F32, {2}, {kNaN, -kInfinity}));
  CHECK(std::isnan(faulty.value(0)));
  CHECK(faulty.bits(1) == 0xff80);
  CHECK(contains(test::error_from([&] { outputs("z", zeros({2})); }), "has no tensor `y`"));
  CHECK(contains(test::error_from([&] { outputs("y", zeros({1, 2})); }), "has the shape [1, 2]"));
}

}  // namespace
}  // namespace tpcheck
