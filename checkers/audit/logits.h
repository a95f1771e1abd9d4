#pragma once

#include <span>
#include <vector>

#include "checkers/report/audit_report.h"
#include "data/tensor.h"

namespace tpcheck::auditing {

// A row for each token, with a logit for each word of the vocabulary.
struct Logits {
  Logits(int64_t tokens, int64_t vocabulary) : rows(tokens), columns(vocabulary), values(tokens * vocabulary) {}

  // Some columns, from `first`.
  void set(int64_t first, const Tensor& part);
  std::span<const double> row(int64_t index) const { return std::span(values).subspan(index * columns, columns); }

  int64_t rows;
  int64_t columns;
  std::vector<double> values;
};

// KL(ideal || computed), and the share of the rows whose largest logits are at the same word.
LogitFigures compare(const Logits& computed, const Logits& ideal);

// Random rows of mean zero whose covariance is diag(p) - p p^T, for the softmax p of each row. That is the Hessian of
// the KL divergence, so a small change d of the logits adds the mean of (probe . d)^2 / 2 to it.
std::vector<float> fisher_probe(const Logits& logits, uint64_t seed, int number);

}  // namespace tpcheck::auditing
