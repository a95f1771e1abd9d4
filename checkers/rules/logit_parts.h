#pragma once

#include <optional>

#include "checkers/rules/families.h"
#include "reference/attention.h"

namespace tpcheck::rules {

// The error of attention's q . k where a user's kernel takes it in parts (see parts.h), as ggml's do on a quantized
// cache.
class LogitParts {
 public:
  // None unless q or k is encoded.
  static std::optional<LogitParts> of(const Step& step, const reference::AttentionBlocks& blocks);

  // For dots whose terms' magnitudes add up to `sizes`.
  Grid<Mag> errors(const reference::AttentionBlock& block, const Grid<Mag>& sizes) const;

  // The largest of each in one row.
  struct Row {
    Mag value;
    Mag offset;
    Mag gap;
    Mag slack;

    friend Row hull(const Row& a, const Row& b) {
      return {max(a.value, b.value), max(a.offset, b.offset), max(a.gap, b.gap), max(a.slack, b.slack)};
    }
  };

 private:
  LogitParts(const Step& step, const reference::AttentionBlocks& blocks);

  const reference::AttentionBlocks* blocks_;
  std::vector<Grid<Row>> rows_;
  Factors of_queries_;
  Factors of_keys_;
  double depth_;
  Mag of_products_;  // The relative error that `products` permits.
};

}  // namespace tpcheck::rules
