#pragma once

#include "checkers/audit/stage.h"
#include "checkers/report/audit_report.h"

namespace tpcheck::auditing {

// Proves, layer by layer, that nothing becomes infinite or NaN. Each proof starts from the range that the last one
// gave, and so holds for any tokens. Where that fails, it starts anew from twice the largest input that was seen.
class OverflowProofs {
 public:
  OverflowProofs(const Setup& setup, const Precision& precision);

  // Of a layer, or of each part of the logits in turn.
  void prove(const Stage& stage, double largest_seen, LayerReport& layer);
  void next_layer() { inputs_ = std::exchange(outputs_, std::nullopt); }

 private:
  const Setup& setup_;
  bool covers_any_tokens_ = true;
  std::optional<Range> inputs_;
  std::optional<Range> outputs_;
};

}  // namespace tpcheck::auditing
