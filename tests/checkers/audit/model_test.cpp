#include "checkers/audit/adjoint.h"
#include "checkers/audit/logits.h"
#include "checkers/audit/tokens.h"
#include "reference/evaluate.h"
#include "tests/checkers/audit/tiny_model.h"

namespace tpcheck::test {
namespace {

ModelReport model_of(const std::filesystem::path& path, const Workspace& space, Verdict verdict = Verdict::Pass) {
  const ProgramReport report = audit(path, space.options);
  require_verdict(report, verdict);
  INFO(report.audit->why_no_model);
  REQUIRE(report.audit->model);
  return *report.audit->model;
}

TEST_CASE("the logits are those of the whole program, from either kind of file", "[model]") {
  Workspace space;
  const std::string architecture = GENERATE("llama", "gpt2");
  const TinyModel model(architecture);
  space.options.auditing.tokens = space.write("tokens.txt", "5 199 0 5 17 80 3 3");
  space.options.auditing.logits = space.path("logits.safetensors");
  const auto logits_of = [&](const std::filesystem::path& path) {
    const ModelReport report = model_of(path, space);
    CHECK((report.logits->kl < 1e-11 && report.logits->top1 == 1 && report.layers.size() == 5));
    for (const LayerReport& layer : report.layers)
      CHECK((layer.overflow == LayerReport::Overflow::NeverForAnyTokens && layer.own.figures.relative < 1e-6));
    return read_safetensors(space.path("logits.safetensors")).tensors.at("reference");
  };
  const Tensor logits = logits_of(model.write_folder(space));
  CHECK(std::ranges::equal(logits.bytes(), logits_of(model.write_gguf(space)).bytes()));

  write_safetensors(
      space.path("in.safetensors"),
      {{{"tokens", Tensor::rounded(Scalar::I32, {8}, std::array<double, 8>{5, 199, 0, 5, 17, 80, 3, 3})}}});
  const Options whole = {.targets = {"reference"}, .parsing = {.checkpoint = space.path("model.gguf")}};
  require_verdict(run(source_dir() / "examples" / (architecture + ".tp"), space.path("in.safetensors"),
                      space.path("y.safetensors"), whole),
                  Verdict::Pass);
  const Tensor y = read_safetensors(space.path("y.safetensors")).tensors.at("y");
  double last = 0;
  for (int64_t i = 0; i < TinyModel::kWidth; ++i)
    last += y.value(7 * TinyModel::kWidth + i) * model.tensors.at("token_embd.weight").value(i);
  CHECK(logits.value(7 * TinyModel::kVocabulary) == Approx(last).epsilon(1e-7));
}

TEST_CASE("the adjoint is the derivative of the reference", "[model]") {
  const std::string expression =
      GENERATE("rmsnorm(x, eps = 0.1) * g", "layernorm(x, eps = 0.1) + g", "silu(x) * gelu(x, approximate = tanh)",
               "matmul(bf16(x), transpose(w))", "rope(x, iota(6), base = 30)", "rope(x, iota(6), interleaved = true)",
               "attention(reshape(x, [4, 3, 4]), transpose(reshape(x[3:], [3, 2, 4]), [1, 0, 2]), reshape(x[:3], [2, "
               "3, 4]), causal = true)");
  const Program program = parse_program(
      "input x : f32[6, 8] in [-2, 2]\nparam g : f32[8] = normal(0, 1)\nparam w : f32[5, 8] = normal(0, 1)\noutput y : "
      "f32 = " +
          expression,
      "a.tp");
  Case input = data_case(program, {}, 1);
  std::map<NodeId, Tensor> leaves;
  for (const auto& [index, values] : input.values) leaves[program.tensors[index].node] = values;
  const NodeId y = program.tensors.back().node;
  const Tensor seed = normal_tensor("seed", shape_at(program.nodes[y].shape, {}), 1);
  auditing::Floats seeds(seed.size());
  for (int64_t i = 0; i < seed.size(); ++i) seeds[i] = static_cast<float>(seed.value(i));
  const auditing::Floats gradient =
      auditing::Adjoint(program, leaves).gradients(y, seeds).of_nodes.at(program.tensors[0].node);
  const Tensor x = input.values.at(0);
  for (int64_t moved = 0; moved < x.size(); ++moved) {
    double slope = 0;
    for (const double step : {-1e-5, 1e-5}) {
      input.values[0] = with_value(
          x, [&](int64_t i) { return x.value(i) + (i == moved ? step : 0); }, Scalar::F64);
      const Grid<Enclosure> values = reference::evaluate(program, input, {y}).at(y);
      for (int64_t i = 0; i < seed.size(); ++i) slope += seed.value(i) * values[i].lo / (2 * step);
    }
    INFO(expression << " at " << moved);
    CHECK(gradient[moved] == Approx(slope).margin(1e-4));
  }
}

TEST_CASE("the divergence is its definition, however small or large", "[model]") {
  const auto of = [](double shift) {
    auditing::Logits ideal(1, 2);
    auditing::Logits computed(1, 2);
    computed.values = {100 + shift, 100};
    return auditing::compare(computed, ideal);
  };
  CHECK(of(1).kl == Approx(std::log(std::cosh(0.5))));
  CHECK(of(0x1p-20).kl == Approx(0x1p-43).epsilon(1e-6));
  CHECK(of(-4000).kl == Approx(2000 - std::log(2)));
  CHECK((of(1).top1 == 1 && of(-1).top1 == 0 && of(-1).largest_error == 100));
}

TEST_CASE("the estimates add up to the measured divergence, and rank a coarse tensor first", "[model]") {
  Workspace space;
  TinyModel model(GENERATE("llama", "qwen2", "gpt2"));
  space.options.targets = {GENERATE("sm_90", "rdu")};
  const auto is_near = [](const ModelReport& report) {
    return report.estimated_kl == Approx(report.logits->kl).epsilon(0.4);
  };
  CHECK(is_near(model_of(model.write_folder(space, Scalar::BF16), space)));
  space.options.auditing.against = model.write_folder(space);
  const ModelReport fine = model_of(model.write_gguf(space, BlockFormat::Q8_0), space);
  CHECK(is_near(fine));
  model.formats["blk.1.ffn_down.weight"] = BlockFormat::Q4_0;
  const ModelReport coarse = model_of(model.write_gguf(space, BlockFormat::Q8_0), space);
  CHECK((is_near(coarse) && coarse.shares[0].tensor == "blk.1.ffn_down.weight" && coarse.shares[0].share > 0.5));
  CHECK(coarse.layers[1].own.figures.rms == fine.layers[1].own.figures.rms);
  CHECK((coarse.layers[2].own.is_certain && coarse.layers[2].own.figures.rms > 3 * fine.layers[2].own.figures.rms));
}

TEST_CASE("a proposal meets its budget when it is run again, and a smaller budget takes more", "[model]") {
  Workspace space;
  TinyModel model("llama");
  const std::filesystem::path original = model.write_folder(space);
  space.options.auditing.against = original;
  space.options.auditing.budget = 0.004;
  const Proposal small = model_of(original, space).proposal.value();
  CHECK((small.meets_budget && small.measured.kl <= 0.004 && small.measured.kl > 0.002));
  TinyModel proposed("llama");
  const Proposal under_ggml_names = model_of(model.write_gguf(space), space).proposal.value();
  for (const auto& [name, type] : under_ggml_names.types) {
    if (const auto format = block_format_named(type)) proposed.formats[name] = *format;
  }
  CHECK(model_of(proposed.write_gguf(space), space).logits->kl == small.measured.kl);

  space.options.auditing.budget = 1e-4;
  const ModelReport missed = model_of(model.write_gguf(space, BlockFormat::Q4_0), space, Verdict::Fail);
  CHECK((missed.proposal->meets_budget && missed.proposal->bytes > small.bytes &&
         missed.proposal->bytes < 0.6 * model_of(original, space).bytes));
  space.options.auditing.budget = 1e-30;
  CHECK_FALSE(model_of(original, space, Verdict::Fail).proposal->meets_budget);
}

TEST_CASE("an activation that overflows is a finding, and one that only could is not proved free", "[model]") {
  const Workspace space;
  TinyModel model("llama");
  const auto with_deviation = [&](double deviation) {
    model.tensors["blk.1.attn_v.weight"] = normal_tensor("v", {32, 64}, deviation);
    return model.write_gguf(space, BlockFormat::Q8_0);
  };
  const ModelReport near = model_of(with_deviation(1300), space);
  CHECK(near.layers[1].overflow == LayerReport::Overflow::NeverForAnyTokens);
  CHECK((near.layers[2].overflow == LayerReport::Overflow::NotProved && contains(near.layers[2].doubt, "blk.1.v")));
  CHECK(near.layers[3].overflow == LayerReport::Overflow::NeverInRange);
  const Finding finding = only_finding(audit(with_deviation(10000), space.options));
  CHECK((finding.kind == FindingKind::NonFinite && finding.tensor == "blk.1.v"));
  model.tensors["token_embd.weight"] = normal_tensor("table", {TinyModel::kVocabulary, 64}, 1e19);
  CHECK(contains(only_finding(audit(model.write_gguf(space), space.options)).message, "sums of squares"));
}

TEST_CASE("what was seen is within what is proved, and its declarations make a program", "[model]") {
  Workspace space;
  space.options.auditing.ranges = space.path("ranges.tp");
  const ModelReport report = model_of(TinyModel("llama").write_folder(space, Scalar::BF16), space);
  for (const ActivationReport& activation : report.activations) {
    const auto layer =
        std::ranges::find_if(report.layers, [&](const LayerReport& x) { return activation.name.starts_with(x.name); });
    CHECK(activation.values.peak() <= layer->proved_peak);
  }
  const ProgramReport use = space.prove("import \"ranges.tp\"\noutput y : f32 = blk_1_q[0]");
  require_verdict(use, Verdict::Pass);
  CHECK(use.bounds.at(0).hi ==
        Approx(std::ranges::find(report.activations, "blk.1.q", &ActivationReport::name)->values.hi).epsilon(0.01));
}

TEST_CASE("a model that no program describes keeps its weight audit, and says why", "[model]") {
  Workspace space;
  const auto why = [&](const std::filesystem::path& path, Verdict verdict = Verdict::Pass) {
    const ProgramReport report = audit(path, space.options);
    require_verdict(report, verdict);
    CHECK((report.audit->weights.size() > 10 && !report.audit->model &&
           contains(to_text(report), report.audit->why_no_model)));
    return report.audit->why_no_model;
  };
  CHECK(contains(why(TinyModel("mamba").write_gguf(space)), "`mamba`"));
  TinyModel model("llama");
  CHECK(contains(why(model.write_folder(space, Scalar::F32, R"("hidden_act": "gelu",)")), "hidden_act"));
  CHECK(contains(why(model.write_folder(space, Scalar::F32, R"("rope_scaling": {"type": "yarn"},)")), "yarn"));
  CHECK(contains(why(model.write_folder(space, Scalar::F32, R"("is_causal": false,)")), "is_causal"));
  CHECK(contains(why(model.write_folder(space, Scalar::F32, R"("tie_word_embeddings": false,)")), "not tied"));
  CHECK(contains(why(TinyModel("smollm3").write_folder(space, Scalar::F32, R"("no_rope_layers": [0, 1],)")),
                 "no_rope_layers"));
  const std::filesystem::path gpt2 = TinyModel("gpt2").write_folder(space);
  space.write("original/config.json", R"({"model_type": "gpt2", "n_layer": null})");
  CHECK(contains(why(gpt2), "no positive `n_layer`"));
  space.options.auditing.against = TinyModel("gpt2").write_folder(space);
  CHECK(contains(why(model.write_gguf(space)), "the original has no tensor"));
  space.options.auditing.against.reset();
  model.tensors["blk.1.post_ffw_norm.weight"] = normal_tensor("extra", {64}, 1);
  CHECK(contains(why(model.write_gguf(space)), "no use for the tensor blk.1.post_ffw_norm.weight"));
  model.tensors.erase("blk.0.ffn_up.weight");
  space.options.auditing.budget = 1;
  CHECK(contains(why(model.write_gguf(space), Verdict::Undecided), "blk.0.ffn_up.weight"));
}

TEST_CASE("tokens are read however they are listed, and bad ones are refused", "[model]") {
  Workspace space;
  for (const char* text : {"1 20 3", "\xef\xbb\xbf[1, 20,\r\n 3]\r\n", "[[1,20,3]]", "1\n20\n3\n"})
    CHECK(auditing::read_tokens(space.write("t.txt", text)) == std::vector<int64_t>{1, 20, 3});
  const std::filesystem::path path = TinyModel("gpt2").write_gguf(space);
  std::string many;
  for (int i = 0; i < 81; ++i) many += "1 ";
  for (const auto& [text, cause] : std::map<std::string, std::string>{{"1\nhello", "t.txt:2: error: `hello`"},
                                                                      {"1.5", "`1.5`"},
                                                                      {"-1", "`-1`"},
                                                                      {"\u22121", "Unicode minus"},
                                                                      {"5\u00a07", "U+00A0"},
                                                                      {"[[1], [2]]", "one prompt"},
                                                                      {"[]", "no token"},
                                                                      {"200", "vocabulary of 200"},
                                                                      {many, "at most 80"}}) {
    space.options.auditing.tokens = space.write("t.txt", text);
    CHECK(contains(to_text(audit(path, space.options)), cause));
  }
}

TEST_CASE("a program's audit has its witnesses, lines, drifts and another target", "[program]") {
  Workspace space;
  const auto program = space.write("a.tp",
                                   "steps 300\ninput x : f32[16] in [0.001, 0.003]\nstate s : f32[16] = 1\nh : f16 = x "
                                   "* 3\nnext s = 0.999 * s + h\noutput y : f32 = s\nprove finite(y)");
  const ProgramReport report = audit(program, space.options);
  require_verdict(report, Verdict::Pass);
  CHECK((report.claims.size() == 1 && report.differences.at(0).target == "rdu" &&
         !report.bounds.at(0).witness.empty() && !report.bounds[0].shares.empty()));
  const LineError& h = report.audit->lines.at(1);
  CHECK((h.tensor == "h" && h.location.line == 4 && h.largest > 2e-6 && h.largest < 4e-6));
  const std::vector<StateDrift>& drifts = report.audit->drifts;
  REQUIRE((drifts.size() == 4 && drifts[0].state_type == "f32" && drifts[2].state_type == "bf16"));
  CHECK(drifts[2].points.back().error > 100 * drifts[0].points.back().error);
  CHECK(audit(source_dir() / "corpus/ops/delta_rule_in_place.tp", space.options).audit->drifts.size() == 4);
  space.options.auditing.budget = 1e-9;
  require_verdict(audit(program, space.options), Verdict::Fail);
}

}  // namespace
}  // namespace tpcheck::test
