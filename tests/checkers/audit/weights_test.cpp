#include "checkers/audit/storage.h"
#include "tests/checkers/audit/tiny_model.h"

namespace tpcheck::test {
namespace {

ProgramReport audit_of(const Workspace& space, const std::map<std::string, Tensor>& tensors) {
  write_safetensors(space.path("w.safetensors"), {tensors});
  return audit(space.path("w.safetensors"), space.options);
}

// By the scalar conversions, and by the quantizers as programs use them.
Tensor rounded_as(const Tensor& x, const std::string& format) {
  if (const auto blocks = block_format_named(format)) return quantized(*blocks, x);
  const Scalar type = scalar_named(format).value();
  if (format_of(type).bytes == 2)
    return with_value(
        x, [&](int64_t i) { return x.value(i); }, type);
  return quantized(
      ScaledCodes{type == Scalar::E4M3 ? ScaledCodes::Code::E4M3 : ScaledCodes::Code::E5M2, ScaledCodes::kWholeTensor},
      x);
}

TEST_CASE("a tensor's errors are those of plain loops, under a worst case that is near", "[weights]") {
  const Workspace space;
  const double scale = GENERATE(1e-6, 0.02, 1.0, 30.0);
  Random random(2, "uniform");
  const Tensor x =
      with_value(normal_tensor("x", {67, 512}, 1), [&](int64_t) { return scale * (2 * random.uniform() - 1); });
  const ProgramReport report = audit_of(space, {{"x", x}});
  require_verdict(report, Verdict::Pass);
  const WeightReport& weight = weight_in(report, "x");
  REQUIRE(weight.formats.size() == 13);
  for (const WeightReport::InFormat& format : weight.formats) {
    const Tensor y = rounded_as(x, format.format);
    double squares = 0;
    double largest = 0;
    for (int64_t i = 0; i < x.size(); ++i) {
      squares += std::pow(y.value(i) - x.value(i), 2);
      largest = std::max(largest, std::abs(y.value(i) - x.value(i)));
    }
    INFO(format.format << " at " << scale);
    CHECK(format.measured.rms == Approx(std::sqrt(squares / static_cast<double>(x.size()))).epsilon(1e-5));
    CHECK(format.measured.largest == Approx(largest).epsilon(1e-4));
    CHECK(largest <= format.worst_case);
    if (scale > 1e-6) CHECK(format.worst_case < 3 * largest);
  }
}

TEST_CASE("the worst case of an f64 counts its way through f32", "[weights]") {
  const double value = GENERATE(65519.999999, 1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-8 + 0x1p-40);
  const ProgramReport report =
      audit_of(Workspace(), {{"x", Tensor::rounded(Scalar::F64, {32}, std::vector(32, value))}});
  REQUIRE_FALSE(weight_in(report, "x").formats.empty());
  for (const WeightReport::InFormat& format : weight_in(report, "x").formats)
    CHECK(format.measured.largest <= format.worst_case);
}

TEST_CASE("the vector rounding to narrow floats is the scalar one", "[weights]") {
  const Scalar type = GENERATE(Scalar::F16, Scalar::BF16, Scalar::E4M3, Scalar::E5M2);
  Random random(3, "bits");
  // Few bits make ties.
  const Tensor x = with_value(normal_tensor("x", {50000}, 1), [&](int64_t) {
    return std::ldexp(random.below(8192) - 4096, static_cast<int>(random.below(60) - 45));
  });
  const Tensor y = auditing::after_rounding(x, type);
  int64_t wrong = 0;
  for (int64_t i = 0; i < x.size(); ++i)
    wrong += y.value(i) != round_to(x.value(i), type, Direction::Nearest, format_of(type).bytes == 1) ? 1 : 0;
  CHECK(wrong == 0);
}

TEST_CASE("ranges, outliers and what a record loses are counted, in any type and shape", "[weights]") {
  Workspace space;
  std::vector<double> values(70001, 0.75);
  values[3] = -70000;
  values[20000] = 65519;
  values[70000] = 1e-9;
  values[5] = 0;
  const std::map<std::string, Tensor> tensors = {
      {"x", Tensor::rounded(Scalar::F32, {70001}, values)},
      {"huge", Tensor::rounded(Scalar::F64, {}, std::array{1e100})},
      {"ids", Tensor::rounded(Scalar::I64, {2}, std::array{-32768.0, 32768.0})},
      {"none", Tensor::rounded(Scalar::BF16, {0, 4}, {})}};
  const ProgramReport report = audit_of(space, tensors);
  require_verdict(report, Verdict::Pass);
  CHECK(contains(report.audit->why_no_model, "config.json"));
  const WeightReport& x = weight_in(report, "x");
  CHECK((x.values.lo == -70000 && x.values.hi == 65519 && x.outliers == 2 && x.lost_in_record == 1 &&
         x.flushed_in_record == 1));
  CHECK(x.values.histogram.counts[-1 - Histogram::kFirstExponent] == 69997);
  CHECK(x.headroom[0].second == Approx(std::log2(65504.0 / 70000)));
  CHECK((x.formats.size() == 4 && std::isinf(x.formats[1].measured.rms) && std::isinf(x.formats[1].worst_case)));
  CHECK((weight_in(report, "huge").values.hi == 1e100 && weight_in(report, "ids").lost_in_record == 1));
  space.options.parsing.half_record = true;
  CHECK(audit_of(space, tensors).findings.size() == 3);
}

TEST_CASE("a planted fault is the first finding", "[weights]") {
  Workspace space;
  const std::string name = "blk.1.ffn_up.weight";
  TinyModel model("llama");
  const auto first = [&](const std::filesystem::path& path, Verdict verdict) {
    const ProgramReport report = audit(path, space.options);
    require_verdict(report, verdict);
    REQUIRE(report.findings.size() == 1);
    CHECK(contains(report.findings[0].tensor, path.extension() == ".gguf" ? name : "layers.1.mlp.up_proj"));
    return report.findings[0].message;
  };
  CHECK(audit(model.write_gguf(space, BlockFormat::Q8_0), space.options).findings.empty());
  CHECK(audit(model.write_gguf(space, BlockFormat::Q4_0), space.options).findings.empty());
  SECTION("a NaN in the original") {
    const std::filesystem::path path = model.write_gguf(space);
    model.tensors[name] = with_value(model.tensors[name], [](int64_t) { return kNaN; });
    space.options.auditing.against = model.write_folder(space);
    CHECK(contains(only_finding(audit(path, space.options)).message,
                   "in the original, model.layers.1.mlp.up_proj.weight[0, 0] is NaN"));
  }
  SECTION("none, in a mixture") {
    for (const auto& [own, values] : model.tensors) {
      if (contains(own, "ffn") && values.shape().size() == 2) model.formats[own] = BlockFormat::Q4_0;
    }
    CHECK(audit(model.write_gguf(space, BlockFormat::Q8_0), space.options).findings.empty());
  }
  SECTION("an infinite scale") {
    model.spoil = [&](const std::string& own, std::string& bytes) {
      if (own == name) bytes.replace(34 * 7, 2, bytes_of<uint16_t>(0x7c00));
    };
    CHECK(first(model.write_gguf(space, BlockFormat::Q8_0), Verdict::Fail) ==
          "block 1 of row 3 of " + name + " has the scale inf");
  }
  SECTION("70000, under a record or in f16") {
    const Tensor clean = model.tensors[name];
    model.tensors[name] = with_value(clean, [&](int64_t i) { return i == 130 ? 70000 : clean.value(i); });
    require_verdict(audit(model.write_folder(space), space.options), Verdict::Pass);
    space.options.auditing.weights = "f16";
    CHECK(contains(first(model.write_folder(space), Verdict::Fail), "overflows f16"));
    space.options.parsing.half_record = true;
    CHECK(contains(first(model.write_folder(space), Verdict::Fail), "[2, 2] is 70000"));
  }
  SECTION("a coarse tensor, with and without the original, and in a float type") {
    model.formats[name] = BlockFormat::Q4_0;
    CHECK(contains(first(model.write_gguf(space, BlockFormat::Q8_0), Verdict::Pass), "gaps"));
    space.options.auditing.against = model.write_folder(space);
    CHECK(contains(first(model.write_gguf(space, BlockFormat::Q8_0), Verdict::Pass), "from the original"));
    space.options.auditing.against.reset();
    model.tensors[name] = quantized(BlockFormat::Q4_0, model.tensors[name]);
    CHECK(contains(first(model.write_folder(space, Scalar::BF16), Verdict::Pass), "far coarser"));
  }
}

TEST_CASE("ggml's and Hugging Face's names and layouts are matched, either way", "[weights]") {
  Workspace space;
  space.options.auditing.runs_model = false;
  const TinyModel model(GENERATE("llama", "qwen2", "gpt2"));
  const std::array paths = {model.write_gguf(space), model.write_folder(space)};
  for (const int audited : {0, 1}) {
    space.options.auditing.against = paths[1 - audited];
    const ProgramReport report = audit(paths[audited], space.options);
    require_verdict(report, Verdict::Pass);
    CHECK(report.audit->weights.size() == model.tensors.size());
    for (const WeightReport& weight : report.audit->weights) CHECK(weight.against.value().error.largest == 0);
  }
  CHECK(contains(to_text(audit_of(space, {{"other", normal_tensor("x", {4}, 1)}})), "is not the original"));
}

TEST_CASE("a tensor of an unknown type is undecided, and a truncated file an error", "[weights]") {
  const Workspace space;
  const std::string bytes = Gguf().tensor("a", 99, {2}, "12345678").tensor("b", 0, {2}, bytes_of(1.0F, 2.0F)).bytes();
  const ProgramReport report = audit(space.write("a.gguf", bytes), space.options);
  require_verdict(report, Verdict::Undecided);
  CHECK(weight_in(report, "b").values.hi == 2);
  require_verdict(audit(space.write("b.gguf", bytes.substr(0, bytes.size() - 1)), space.options), Verdict::Error);
}

}  // namespace
}  // namespace tpcheck::test
