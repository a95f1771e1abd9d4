#pragma once

#include "checkers/audit/model.h"
#include "checkers/audit/weight_audit.h"
#include "checkers/commands/commands.h"

namespace tpcheck {

// The steps of `audit` on a checkpoint, in order. Another process may do `audit_tensors` and `run_model`.
class CheckpointAudit {
 public:
  // Throws InputError for a bad file or option.
  CheckpointAudit(const std::filesystem::path& path, const Options& options, ProgramReport& report, AuditReport& audit);
  CheckpointAudit(const CheckpointAudit&) = delete;
  CheckpointAudit& operator=(const CheckpointAudit&) = delete;

  // All that it reads.
  std::vector<std::filesystem::path> files() const;
  std::vector<std::vector<size_t>> parts(int64_t count) const { return balanced_parts(weights_, count); }

  auditing::TensorAudits audit_tensors(const std::vector<size_t>& part) const;
  // Returns whether the model is to be run.
  bool take(auditing::TensorAudits tensors);
  void run_model();
  void finish();

 private:
  const auditing::Weights* original() const { return original_ ? &*original_ : nullptr; }
  void progress(const std::string& text) const;
  void attempt(const std::function<void()>& job);
  void choose_tokens(const auditing::Model& model);
  void measure(const auditing::Model& model);
  bool is_available();

  const Options& options_;
  const AuditOptions& given_;
  ProgramReport& report_;
  AuditReport& audit_;
  auditing::Usage usage_;
  auditing::Weights weights_;
  std::optional<auditing::Weights> original_;
  std::optional<auditing::Model> model_;
  TargetSpec target_;
  std::vector<int64_t> tokens_;
};

}  // namespace tpcheck
