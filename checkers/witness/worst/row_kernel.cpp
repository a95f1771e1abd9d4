#include "checkers/witness/worst/row_kernel.h"

#include <algorithm>
#include <numbers>

#include "checkers/rules/kernel_order.h"

namespace tpcheck::witness {
namespace {

double single(double x) { return static_cast<float>(x); }

// expf takes 2 to the fraction of x log2(e), which it finds with that constant in two parts.
double exponential(double x) {
  if (!(x > -104)) return 0;
  const double high = single(std::numbers::log2e);
  const double whole = std::floor(x * high);
  const double fraction = single(single(x * high - whole) + x * single(std::numbers::log2e - high));
  return single(std::exp2(fraction)) * power_of_two(static_cast<int>(whole));
}

double squared(double x) { return x * x; }

// The terms of one sum, as a function of the elements.
struct Summand {
  enum class Form { Value, Square, Exponential };
  Form form;
  double origin = 0;

  double at(double x) const {
    if (form == Form::Value) return x;
    return form == Form::Square ? squared(single(x - origin)) : exponential(single(x - origin));
  }

  // How far an element with this term must move to change it by `change`.
  double move_for(double term, double change) const {
    if (form == Form::Value) return change;
    return form == Form::Square ? std::sqrt(term + change) - std::sqrt(term) : std::log1p(change / (term + 0x1p-150));
  }
};

// A sum that takes its lanes one after another, and knows what its additions lose.
class LaneSum {
 public:
  struct Step {
    double lane = 0;  // After the term.
    double top = 0;   // After the additions of lanes that it completes.
    double error = 0;
    size_t joins = 0;
  };

  LaneSum(const Rounding& acc, int64_t lanes) : acc_(acc), last_lane_(lanes - 1) {}

  Step tried(double term, bool ends_lane) const {
    Step step;
    const auto add = [&](double a, double b) {
      step.top = rounded_as(a + b, acc_);
      step.error += step.top - (a + b);
    };
    add(partial_, term);
    step.lane = step.top;
    if (!ends_lane) return step;
    const size_t joins = lane_ == last_lane_ ? waiting_.size() : std::countr_one(static_cast<uint64_t>(lane_));
    while (step.joins < joins) add(waiting_[waiting_.size() - ++step.joins], step.top);
    return step;
  }

  void take(const Step& step, bool ends_lane) {
    partial_ = ends_lane ? 0 : step.lane;
    if (!ends_lane) return;
    waiting_.resize(waiting_.size() - step.joins);
    waiting_.push_back(step.top);
    ++lane_;
  }

  double total() const { return waiting_.front(); }

 private:
  Rounding acc_;
  int64_t last_lane_;
  int64_t lane_ = 0;
  double partial_ = 0;
  std::vector<double> waiting_;  // Sums of whole lanes, the one of most lanes first.
};

Twin largest(const Twins& row) {
  Twin top = row[0];
  for (const Twin& x : row) top = {std::max(top.ideal, x.ideal), std::max(top.computed, x.computed)};
  return top;
}

RowOperation operation_of(op::Normalize::Kind kind) {
  switch (kind) {
    case op::Normalize::Kind::Softmax: return RowOperation::Softmax;
    case op::Normalize::Kind::LogSoftmax: return RowOperation::LogSoftmax;
    case op::Normalize::Kind::RmsNorm: return RowOperation::RmsNorm;
    case op::Normalize::Kind::LayerNorm: return RowOperation::LayerNorm;
    case op::Normalize::Kind::L2Norm: break;
  }
  return RowOperation::L2Norm;
}

}  // namespace

std::optional<RowKernel> RowKernel::of(const Site& site) {
  const auto* normalize = std::get_if<op::Normalize>(&site.node().operation);
  const auto* reduce = std::get_if<op::Reduce>(&site.node().operation);
  if (!normalize && !(reduce && reduce->kind == op::Reduce::Kind::LogSumExp)) return std::nullopt;
  const Shape shape = site.shape_of(site.node().operands[0]);
  if (shape.empty() || element_count(shape) == 0) return std::nullopt;
  const op::Accumulation& accumulation = normalize ? normalize->accumulation : reduce->accumulation;
  RowKernel kernel;
  kernel.operation = normalize ? operation_of(normalize->kind) : RowOperation::LogSumExp;
  kernel.axis = normalize ? static_cast<int>(shape.size()) - 1 : reduce->axis;
  kernel.length = shape[kernel.axis];
  kernel.acc = accumulation.acc;
  kernel.eps_ = normalize ? normalize->eps.lo : 0;
  kernel.lanes =
      std::min(kernel.length, rules::row_orders(site.plan, accumulation, {kernel.length, kernel.length})[0].lanes);
  return kernel;
}

// The ideal sum is in doubles, whose own error is far below those that are sought.
template <class Term>
Twin RowKernel::sum(const Twins& row, const Term& term) const {
  LaneSum sum(acc, lanes);
  double ideal = 0;
  Twin last = row[0];
  Twin terms = term(last);
  for (int64_t lane = 0; lane < lanes; ++lane) {
    for (int64_t i = lane; i < length; i += lanes) {
      if (row[i].ideal != last.ideal || row[i].computed != last.computed) terms = term(last = row[i]);
      const bool ends_lane = i + lanes >= length;
      ideal += terms.ideal;
      sum.take(sum.tried(terms.computed, ends_lane), ends_lane);
    }
  }
  return {ideal, sum.total()};
}

Twin RowKernel::of_exponentials(const Twins& row, int64_t column) const {
  const Twin top = largest(row);
  const Summand summand = {Summand::Form::Exponential, top.computed};
  const auto term = [&](const Twin& x) { return Twin{std::exp(x.ideal - top.ideal), summand.at(x.computed)}; };
  const Twin total = sum(row, term);
  const Twin& x = row[column];
  if (operation == RowOperation::Softmax)
    return {term(x).ideal / total.ideal, single(term(x).computed / total.computed)};
  const Twin logarithm = {std::log(total.ideal), single(std::log(total.computed))};
  if (operation == RowOperation::LogSumExp)
    return {top.ideal + logarithm.ideal, single(top.computed + logarithm.computed)};
  return {x.ideal - top.ideal - logarithm.ideal, single(single(x.computed - top.computed) - logarithm.computed)};
}

Twin RowKernel::centre(const Twins& row) const {
  if (operation != RowOperation::LayerNorm) return {};
  const Twin total = sum(row, [](const Twin& x) { return x; });
  const auto count = static_cast<double>(length);
  return {total.ideal / count, single(total.computed / count)};
}

Twin RowKernel::of_norm(const Twins& row, int64_t column) const {
  const Twin mean = centre(row);
  const Summand summand = {Summand::Form::Square, mean.computed};
  const Twin total = sum(row, [&](const Twin& x) {
    return Twin{squared(x.ideal - mean.ideal), summand.at(x.computed)};
  });
  const double count = operation == RowOperation::L2Norm ? 1 : static_cast<double>(length);
  const double scale = single(std::sqrt(single(single(total.computed / count) + single(eps_))));
  return {(row[column].ideal - mean.ideal) / std::sqrt(total.ideal / count + eps_),
          single(single(row[column].computed - mean.computed) / scale)};
}

Twin RowKernel::result(const Twins& row, int64_t column) const {
  return adds_exponentials() ? of_exponentials(row, column) : of_norm(row, column);
}

// Each element in turn takes the best of some values that move its term by up to two ulps of the partial sum, which
// covers a tie to either side. The last of a lane answers for the additions of lanes too, and has more choices.
void RowKernel::steer(Twins& row, int64_t kept, const Steering& steering, const Dial& dial) const {
  const Summand summand = adds_exponentials()    ? Summand{Summand::Form::Exponential, largest(row).computed}
                          : steering.of_the_mean ? Summand{Summand::Form::Value}
                                                 : Summand{Summand::Form::Square, centre(row).computed};
  const double ceiling = adds_exponentials() ? summand.origin : dial.range().hi;
  LaneSum sum(acc, lanes);
  for (int64_t lane = 0; lane < lanes; ++lane) {
    for (int64_t i = lane; i < length; i += lanes) {
      const bool ends_lane = i + lanes >= length;
      const double start = row[i].ideal;
      const double term = summand.at(row[i].computed);
      LaneSum::Step best = sum.tried(term, ends_lane);
      const double window = 2 * power_of_two(spacing_exponent(acc.type, best.top));
      const double spacing = power_of_two(spacing_exponent(dial.finest(), start));
      const double reach = std::max(summand.move_for(term, window), spacing * steering.neighbours);
      const int choices = i == kept ? 0 : kChoices << std::min<size_t>(best.joins, 3);
      for (int choice = 1; choice < choices; ++choice) {
        const double share = choice / (choices - 0.9);
        const double move = std::max(summand.move_for(term, window * share), spacing * steering.neighbours * share);
        const Twin x = dial.set(start + (start + reach > ceiling ? -move : move), i);
        const LaneSum::Step step = sum.tried(summand.at(x.computed), ends_lane);
        if (x.computed <= ceiling && (step.error - best.error) * steering.direction > 0) {
          best = step;
          row[i] = x;
        }
      }
      sum.take(best, ends_lane);
    }
  }
}

}  // namespace tpcheck::witness
