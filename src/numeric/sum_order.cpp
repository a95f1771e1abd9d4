#include "numeric/sum_order.h"

#include <fmt/core.h>

#include "core/arithmetic.h"
#include "numeric/directed.h"

namespace tpcheck {
namespace {

class PlainAdder {
 public:
  using Sum = double;

  PlainAdder(const SumOrder& order, std::span<const double> a, std::span<const double> b, const FusedAdd& add)
      : order_(order), a_(a), b_(b), add_(add) {}

  double lane(int64_t lane) const {
    double sum = 0;
    for (int64_t i = 0, count = order_.terms_in(lane); i < count; ++i) {
      const int64_t k = order_.term(lane, i);
      sum = add_(a_[k], b_[k], sum);
    }
    return sum;
  }
  double term(int64_t k) const { return a_[k] * b_[k]; }
  double join(double left, double right) const { return add_(left, 1, right); }
  double in_turn(int64_t count, const auto& sum_of) const {
    double sum = 0;
    for (int64_t lane = 0; lane < count; ++lane) sum = join(sum, sum_of(lane));
    return sum;
  }

 private:
  const SumOrder& order_;
  std::span<const double> a_;
  std::span<const double> b_;
  const FusedAdd& add_;
};

}  // namespace

int64_t SumOrder::depth() const {
  const int64_t filled = std::min(lanes, count_parts(length, run));
  const int64_t in_lane = lane == Lane::Scan ? ceil_log2(terms_in(0)) : terms_in(0) - 1;
  return in_lane + (join == Join::InTurn ? filled - 1 : ceil_log2(filled));
}

TensorCore SumOrder::unit(Generation generation) const {
  return tensor_core(generation, MatrixInstruction::Mma, factors, factors, Scalar::F32);
}

std::string SumOrder::text() const {
  if (lane == Lane::TensorCores) return fmt::format("one chain of {} tensor-core instructions", name_of(factors));
  if (lanes == 1 && lane == Lane::InTurn) return "ascending index";
  const bool deals_once = length <= lanes * run;
  if (deals_once && (run == 1 || lane == Lane::Scan) && (join == Join::Neighbours || lanes == 1))
    return "a pairwise tree";
  const char* joined = join == Join::InTurn ? "added in turn" : "joined in a tree";
  if (deals_once) return fmt::format("{} of {} terms, {}", lane == Lane::Scan ? "trees" : "runs", run, joined);
  return fmt::format("{} strided lanes, {}", lanes, joined);
}

// Rounding to odd keeps the side of every tie of a type that is two or more bits narrower.
FusedAdd fused_add(const Rounding& acc) {
  if (acc.type == Scalar::F64) return [](double a, double b, double c) { return std::fma(a, b, c); };
  const Direction direction = acc.mode == Rounding::Mode::Nearest ? Direction::Nearest : Direction::TowardZero;
  return [acc, direction](double a, double b, double c) {
    const auto [down, up] = sum_ends(a * b, c);
    const double odd = std::bit_cast<uint64_t>(down) % 2 != 0 ? down : up;
    return round_to(std::isfinite(a * b + c) ? odd : a * b + c, acc.type, direction, acc.saturate);
  };
}

double add_in_order(const SumOrder& order, std::span<const double> a, std::span<const double> b, const FusedAdd& add,
                    Generation generation) {
  if (order.lane == SumOrder::Lane::TensorCores)
    return tensor_core_dot(order.unit(generation), a.first(order.length), b.first(order.length), 0);
  PlainAdder adder(order, a, b, add);
  return add(OrderWalk(order, adder, false).total(), 1, 0);
}

}  // namespace tpcheck
