#pragma once

#include "checkers/prove/bounding.h"
#include "checkers/prove/shortfall.h"

// Splits the sizes and ranges, worst part first, until each part meets a goal or the effort is spent.
namespace tpcheck {

// What a proof starts from.
struct Premises {
  const Plan& plan;
  Givens givens;
  Bounding whole;  // Of every tensor that the proof is about, over all sizes and ranges.
};

// How hard to try. The limits count work, never time.
enum class Effort { Quick, Full };

struct Splitting {
  NodeFacts facts;              // What the parts prove together.
  std::optional<Region> stuck;  // The worst part, if it falls short.
};

Splitting sharpen_error(const Premises& premises, NodeId node, Effort effort);
Splitting pursue_claim(const Premises& premises, const Claim& claim, Effort effort);

}  // namespace tpcheck
