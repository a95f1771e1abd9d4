#include "tests/checkers/rules/row_emulator.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace tpcheck::test {
namespace {

constexpr auto kLog2E = static_cast<float>(std::numbers::log2e);

double largest(const Values& row) {
  return std::accumulate(row.begin(), row.end(), row[0], [](double a, double b) { return std::fmax(a, b); });
}

// No difference of two elements overflows.
bool is_moderate(const Values& row) {
  return std::all_of(row.begin(), row.end(), [](double x) { return std::abs(x) < 0x1p126; });
}

class RowKernel {
 public:
  RowKernel(Arithmetic& math, const op::Accumulation& accumulation) : math_(math), accumulation_(accumulation) {}

  Values reduce(op::Reduce::Kind kind, const Values& row) {
    using Kind = op::Reduce::Kind;
    switch (kind) {
      case Kind::Sum: return {sum(row)};
      case Kind::Mean: return {mean(row)};
      case Kind::Max: return {largest(row)};
      case Kind::Min: return {-largest(mapped(row, std::negate<>()))};
      case Kind::LogSumExp: break;
      case Kind::CumulativeSum: {
        Values sums;
        for (auto last = row.begin(); last != row.end(); ++last) sums.push_back(sum({row.begin(), last + 1}));
        return sums;
      }
    }
    const Exponentials all = exponentials(row);
    return {math_.f32(all.top + math_.log(all.total))};
  }

  Values normalize(const op::Normalize& operation, const Values& row, const std::optional<Rounding>& early) {
    using Kind = op::Normalize::Kind;
    if (operation.kind != Kind::Softmax && operation.kind != Kind::LogSoftmax) return norm(operation, row);
    if (operation.empty_is_any && largest(row) == -kInfinity && math_.chooses())
      return Values(row.size(), math_.coin() ? kNaN : 7);
    Exponentials all = exponentials(row);
    if (early) {
      all.terms = mapped(all.terms, [&](double term) { return math_.round(term, *early); });
      if (math_.coin()) all.total = sum(all.terms);
    }
    const double log_total = math_.log(all.total);
    const bool folds = std::abs(all.top) <= kLargestStableShift && math_.chooses();
    const auto log_probability = [&](double x) {
      return folds ? math_.f32(x - math_.f32(all.top + log_total)) : math_.f32(math_.f32(x - all.top) - log_total);
    };
    if (operation.kind == Kind::LogSoftmax) return mapped(row, log_probability);
    if (all.total == 0) return Values(row.size());
    return divided(all.terms, all.total);
  }

 private:
  struct Exponentials {
    double top;
    Values terms;
    double total;
  };

  double sum(const Values& terms) {
    if (is_float(accumulation_.acc.type)) return math_.sum(terms, accumulation_);
    return wrap(static_cast<int64_t>(std::accumulate(terms.begin(), terms.end(), 0.0)), accumulation_.acc.type);
  }

  Values divided(const Values& values, double divisor) {
    if (!math_.chooses()) return mapped(values, [&](double x) { return math_.divide(x, divisor); });
    const double reciprocal = math_.f32(1 / divisor);
    return mapped(values, [&](double x) { return math_.f32(x * reciprocal); });
  }

  double running_mean(const Values& row) {
    double mean = row[0];
    for (size_t k = 1; k < row.size(); ++k)
      mean = math_.f32(mean + math_.divide(math_.f32(row[k] - mean), static_cast<double>(k + 1)));
    return mean;
  }

  double mean(const Values& row) {
    const bool may_run = accumulation_.order == op::Order::Any && accumulation_.acc == Rounding{} && is_moderate(row);
    if (may_run && math_.chooses()) return running_mean(row);
    const auto length = static_cast<double>(row.size());
    return math_.chooses() ? sum(divided(row, length)) : divided({sum(row)}, length)[0];
  }

  Exponentials exponentials(const Values& row) {
    const double top = std::isinf(largest(row)) ? 0 : largest(row);
    const bool scales_first = std::abs(top) <= kLargestStableShift && math_.chooses();
    const auto term = [&](double x, double shift) {
      if (!scales_first) return math_.coarse_exp(math_.f32(x - shift));
      return math_.coarse_exp2(math_.f32(math_.f32(x * kLog2E) - math_.f32(shift * kLog2E)));
    };
    const Values terms = mapped(row, [&](double x) { return term(x, top); });
    if (accumulation_.order == op::Order::Pairwise || !math_.chooses()) return {top, terms, sum(terms)};
    // Online: the total so far is rescaled at each new maximum.
    double total = 0;
    double running = -kInfinity;
    for (const double x : row) {
      if (x == -kInfinity) continue;
      if (x > running) total = math_.f32(total * math_.exp(math_.f32(running - x)));
      running = std::max(running, x);
      total = math_.accumulate(
          total, std::abs(running) <= kLargestStableShift ? term(x, running) : math_.exp(math_.f32(x - running)),
          accumulation_.acc);
    }
    return {top, terms, total};
  }

  struct Moments {
    double mean = 0;
    double squares = 0;  // The sum of the squared deviations.
  };

  Moments welford(const Values& row) {
    Moments moments;
    double count = 0;
    for (const double element : row) {
      const double x = round_to(element, Scalar::F32);  // So that the first mean is exact.
      const double before = math_.f32(x - moments.mean);
      moments.mean = math_.f32(moments.mean + math_.divide(before, ++count));
      const double term = math_.f32(before * math_.f32(x - moments.mean));
      moments.squares = math_.accumulate(moments.squares, math_.product(term, accumulation_), accumulation_.acc);
    }
    return moments;
  }

  Moments two_passes(const Values& row, bool centres) {
    op::Accumulation of_mean = accumulation_;
    of_mean.products.reset();
    const double centre = centres ? divided({math_.sum(row, of_mean)}, static_cast<double>(row.size()))[0] : 0;
    const auto square = [&](double x) { return math_.f32(std::pow(math_.f32(x - centre), 2)); };
    return {centre, sum(mapped(row, square))};
  }

  Values norm(const op::Normalize& operation, const Values& row) {
    using Kind = op::Normalize::Kind;
    const bool centres = operation.kind == Kind::LayerNorm;
    const bool in_order = accumulation_.order != op::Order::Pairwise;
    const Moments moments = centres && in_order && math_.chooses() ? welford(row) : two_passes(row, centres);
    const double length = operation.kind == Kind::L2Norm ? 1 : static_cast<double>(row.size());
    const double radicand = math_.f32(math_.divide(moments.squares, length) + math_.f32(operation.eps.lo));
    const Values deviations = mapped(row, [&](double x) { return math_.f32(x - moments.mean); });
    if (!math_.chooses()) return divided(deviations, math_.sqrt(radicand));
    const double scale = math_.rsqrt(radicand);
    if (math_.coin()) return mapped(deviations, [&](double d) { return math_.f32(d * scale); });
    return mapped(row, [&](double x) { return math_.f32(math_.f32(x * scale) - math_.f32(moments.mean * scale)); });
  }

  Arithmetic& math_;
  op::Accumulation accumulation_;
};

}  // namespace

Values emulate_reduction(Arithmetic& math, op::Reduce::Kind kind, const op::Accumulation& accumulation,
                         const Values& row) {
  return RowKernel(math, accumulation).reduce(kind, row);
}

Values emulate_normalization(Arithmetic& math, const op::Normalize& operation, const Values& row,
                             const std::optional<Rounding>& early) {
  return RowKernel(math, operation.accumulation).normalize(operation, row, early);
}

}  // namespace tpcheck::test
