#pragma once

#include "checkers/audit/layers.h"

// Estimates what each rounding adds to the KL divergence of the logits.
namespace tpcheck::auditing {

// What a matrix may be converted to, from the smallest.
inline constexpr auto kCandidates = std::to_array<StorageType>(
    {BlockFormat::Q4_0, BlockFormat::Q5_0, BlockFormat::Q8_0, Scalar::BF16, Scalar::F16, Scalar::F32});

// Of one weight: its own rounding, and that of the inputs of its products.
struct Cost {
  double as_run = 0;
  std::array<double, kCandidates.size()> as_candidate{};  // For a matrix, and a type that fits it.
};

struct Costs {
  std::map<std::string, Cost> of_weights;  // By ggml's name.
  std::map<std::string, double> of_activations;
};

Costs estimate_costs(const Setup& setup, const Precision& precision, const Trace& trace);

}  // namespace tpcheck::auditing
