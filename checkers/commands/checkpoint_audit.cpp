#include "checkers/commands/checkpoint_audit.h"

#include <fmt/core.h>

#include "checkers/audit/model_audit.h"
#include "checkers/audit/tokens.h"
#include "checkers/commands/invocation.h"
#include "checkers/commands/targets.h"
#include "core/files.h"
#include "data/safetensors.h"

namespace tpcheck {

namespace fs = std::filesystem;
using namespace auditing;

namespace {

std::optional<StorageType> type_named(const std::optional<std::string>& name) {
  if (!name) return std::nullopt;
  if (name == "f32" || name == "bf16" || name == "f16") return scalar_named(*name).value();
  const std::optional<BlockFormat> format = block_format_named(*name);
  if (format && layout_of(*format).has_quantizer) return *format;
  throw InputError({}, fmt::format("--weights {}: give f32, bf16, f16, or a block format that tpcheck quantizes to, "
                                   "such as q8_0 or q4_0; make any other with llama-quantize",
                                   *name));
}

}  // namespace

CheckpointAudit::CheckpointAudit(const fs::path& path, const Options& options, ProgramReport& report,
                                 AuditReport& audit)
    : options_(options),
      given_(options.auditing),
      report_(report),
      audit_(audit),
      usage_{options.parsing.half_record, type_named(given_.weights)},
      weights_(path) {
  if (options.targets.size() > 1) throw InputError({}, "the audit of a checkpoint takes one --target");
  if (options.parsing.checkpoint)
    throw InputError({}, "--checkpoint is for a program; give an original with --against");
  if (options.parsing.state || options.verbose)
    throw InputError({}, "--state and --verbose are for a program, and this is a checkpoint");
  target_ = target_named(options.targets.empty() ? "sm_90" : options.targets[0]);
  for (const auto& [name, size] : options.parsing.dims) {
    if (name != "T" || given_.tokens || size < 1 || size > kMaxTokens)
      throw InputError(
          {}, fmt::format("--dim {}: a checkpoint has only T, from 1 to {}, the number of tokens without --tokens",
                          name, kMaxTokens));
  }
  if (given_.against) original_.emplace(*given_.against);
  if (given_.tokens) tokens_ = read_tokens(*given_.tokens);
  for (const auto& written : {given_.logits, given_.ranges}) {
    if (written) refuse_to_overwrite(*written, weights_.files);
    if (written && original_) refuse_to_overwrite(*written, original_->files);
  }
  audit_.is_checkpoint = true;
  attempt([&] {
    if (!given_.runs_model) throw Unsupported({}, "--no-model was given");
    choose_tokens(model_.emplace(weights_, original()));
  });
}

std::vector<fs::path> CheckpointAudit::files() const {
  std::vector<fs::path> files = weights_.files;
  if (original_) files.insert(files.end(), original_->files.begin(), original_->files.end());
  if (given_.tokens) files.push_back(*given_.tokens);
  if (target_.machine_file) files.push_back(*target_.machine_file);
  return files;
}

TensorAudits CheckpointAudit::audit_tensors(const std::vector<size_t>& part) const {
  TensorAudits tensors;
  for (const size_t index : part) {
    progress(fmt::format("tensor {} of {}", index + 1, weights_.all.size()));
    tensors[index] = audit_tensor(weights_.all.at(index), weights_, original(), usage_);
  }
  return tensors;
}

bool CheckpointAudit::take(TensorAudits tensors) {
  audit_.weights = report_weights(std::move(tensors), weights_, original(), usage_, report_);
  if (report_.verdict() == Verdict::Fail) audit_.why_no_model = "a model cannot run on values that are not finite";
  return audit_.why_no_model.empty();
}

void CheckpointAudit::run_model() {
  attempt([&] { measure(model_.value()); });
}

void CheckpointAudit::finish() {
  const bool is_wanted = given_.budget || given_.tokens || given_.ranges || given_.logits;
  if (!audit_.model && is_wanted && report_.verdict() != Verdict::Fail)
    report_.findings.push_back(unsupported({{report_.path}, "the model was not run: " + audit_.why_no_model}));
}

void CheckpointAudit::progress(const std::string& text) const { options_.progress(report_.path, text); }

void CheckpointAudit::attempt(const std::function<void()>& job) {
  try {
    job();
  } catch (const Unsupported& error) {
    audit_.why_no_model = error.what();
  }
}

void CheckpointAudit::choose_tokens(const Model& model) {
  const auto& dims = options_.parsing.dims;
  const Location place = {given_.tokens.value_or("").string()};
  if (!given_.tokens)
    tokens_ = default_tokens(dims.contains("T") ? dims.at("T") : std::min(kDefaultTokens, model.most_tokens),
                             model.vocabulary, options_.seed);
  if (std::ssize(tokens_) > model.most_tokens)
    throw InputError(place, fmt::format("there are {} tokens, and an audit of this model takes at most {}",
                                        tokens_.size(), model.most_tokens));
  for (const int64_t token : tokens_) {
    if (token >= model.vocabulary)
      throw InputError(place, fmt::format("the token id {} is outside the vocabulary of {}", token, model.vocabulary));
  }
}

void CheckpointAudit::measure(const Model& model) {
  const Setup setup = {model,
                       tokens_,
                       [&](const Program& program) { return make_target(program, target_); },
                       [&](const Program& program) { return plan_on(program, target_, Kernels::BuiltIn); },
                       [&](const std::string& text) { progress(text); },
                       options_.seed};
  // A missing device is no fault of the model's, and leaves the audit undecided.
  if (!is_available()) return;
  Precision precision = usage_.matrices ? model.all_in(*usage_.matrices) : Precision();
  precision.half_record = usage_.half_record;
  std::vector<Finding> findings;
  auto [result, trace] = audit_model(setup, precision, given_.budget, findings);
  for (Finding& finding : findings) {
    finding.source = {report_.path};
    finding.target = target_.name;
    report_.findings.push_back(std::move(finding));
  }
  result.architecture = weights_.architecture;
  result.target = target_.name;
  const bool has_blocks =
      std::ranges::any_of(weights_.all, [](const Weight& weight) { return weight.stored.blocks.has_value(); });
  result.ideal = original_ ? "the weights of " + original_->path.string() : "the checkpoint's own weights";
  if (has_blocks && !original_)
    report_.notes.emplace_back(
        "what quantizing these weights lost is not in the model's errors: pass --against ORIGINAL");
  if (!given_.tokens)
    report_.notes.emplace_back("the default tokens are no text: pass --tokens FILE with the ids of a real prompt");
  report_machine({}, target_, std::nullopt, report_);
  if (given_.ranges) write_file(*given_.ranges, result.declarations);
  if (given_.logits && !trace.overflow) {
    const Shape shape = {trace.ideal.rows, trace.ideal.columns};
    write_safetensors(*given_.logits, {{{"computed", Tensor::rounded(Scalar::F32, shape, trace.computed.values)},
                                        {"reference", Tensor::rounded(Scalar::F64, shape, trace.ideal.values)}}});
  }
  audit_.model = std::move(result);
}

bool CheckpointAudit::is_available() {
  const Program probe = parse_program("input x : f32\noutput y : f32 = -x", "probe.tp");
  try {
    const std::vector<Finding> findings = make_target(probe, target_)->run(data_case(probe, {}, 0)).findings;
    if (!findings.empty()) throw Unsupported({}, findings[0].message);
    return true;
  } catch (const Unsupported& error) {
    audit_.why_no_model = error.what();
    report_.findings.push_back(unsupported({{report_.path}, error.what()}, target_.name));
    return false;
  }
}

}  // namespace tpcheck
