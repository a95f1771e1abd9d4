#include "checkers/audit/logits.h"

#include <algorithm>
#include <numeric>

#include "core/parallel.h"
#include "data/for_each_value.h"
#include "numeric/random.h"

namespace tpcheck::auditing {
namespace {

std::vector<double> log_softmax(std::span<const double> row) {
  const double top = std::ranges::max(row);
  double total = 0;
  for (const double logit : row) total += std::exp(logit - top);
  std::vector<double> result(row.begin(), row.end());
  for (double& logit : result) logit = logit - top - std::log(total);
  return result;
}

// With d = log q - log p, the sum of p (e^d - 1) is zero. Adding it to the divergence leaves terms that are never
// negative, so a tiny one keeps its digits.
double divergence(std::span<const double> computed, std::span<const double> ideal) {
  const std::vector<double> log_p = log_softmax(ideal);
  const std::vector<double> log_q = log_softmax(computed);
  double total = 0;
  for (size_t i = 0; i < ideal.size(); ++i) {
    const double d = log_q[i] - log_p[i];
    const double p = std::exp(log_p[i]);
    total += d < 1 ? p * (std::expm1(d) - d) : std::exp(log_q[i]) - p * (1 + d);
  }
  return std::isnan(total) ? kInfinity : total;
}

}  // namespace

void Logits::set(int64_t first, const Tensor& part) {
  const int64_t width = part.shape().back();
  for (int64_t row = 0; row < rows; ++row) {
    double* shifted = &values[row * (columns - width) + first];
    for_each_value(part, row * width, (row + 1) * width, [&](int64_t i, double value) { shifted[i] = value; });
  }
}

LogitFigures compare(const Logits& computed, const Logits& ideal) {
  std::vector<LogitFigures> of_rows(ideal.rows);
  parallel_for(ideal.rows, 1, [&](int64_t index, int64_t) {
    const std::span<const double> a = computed.row(index);
    const std::span<const double> b = ideal.row(index);
    LogitFigures& figures = of_rows[index];
    figures.kl = divergence(a, b);
    figures.top1 = std::ranges::max_element(a) - a.begin() == std::ranges::max_element(b) - b.begin() ? 1 : 0;
    for (size_t i = 0; i < a.size(); ++i)
      figures.largest_error = std::max(figures.largest_error, std::abs(a[i] - b[i]));
  });
  LogitFigures all;
  for (const LogitFigures& row : of_rows)
    all = {all.kl + row.kl, std::max(all.largest_kl, row.kl), all.top1 + row.top1,
           std::max(all.largest_error, row.largest_error)};
  all.kl /= static_cast<double>(ideal.rows);
  all.top1 /= static_cast<double>(ideal.rows);
  return all;
}

// For random signs s, that is sqrt(p) s less p times the sum of those.
std::vector<float> fisher_probe(const Logits& logits, uint64_t seed, int number) {
  std::vector<float> probe(logits.values.size());
  parallel_for(logits.rows, 1, [&](int64_t row, int64_t) {
    Random random(seed, "probe", number * logits.rows + row);
    std::vector<double> roots = log_softmax(logits.row(row));
    uint64_t signs = 0;
    for (size_t i = 0; i < roots.size(); ++i, signs >>= 1) {
      if (i % 64 == 0) signs = random.bits();
      roots[i] = std::exp(roots[i] / 2) * (signs % 2 == 0 ? 1 : -1);
    }
    const double total = std::accumulate(roots.begin(), roots.end(), 0.0);
    for (int64_t i = 0; i < logits.columns; ++i)
      probe[row * logits.columns + i] = static_cast<float>(roots[i] * (1 - roots[i] * total));
  });
  return probe;
}

}  // namespace tpcheck::auditing
