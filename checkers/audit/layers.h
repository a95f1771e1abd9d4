#pragma once

#include "checkers/audit/logits.h"
#include "checkers/audit/stage.h"

// Runs of a whole model, from the tokens to the logits.
namespace tpcheck::auditing {

struct Trace {
  std::vector<Tensor> inputs;  // Of each call of the body, and then of the head.
  Logits computed;
  Logits ideal;
  std::optional<Finding> overflow;  // The run ended there.
};

// The kernels beside the reference. It fills in the report's layers and activations.
Trace measure_layers(const Setup& setup, const Precision& precision, ModelReport& report);

// The kernels alone.
Logits run_kernels(const Setup& setup, const Precision& precision);

}  // namespace tpcheck::auditing
