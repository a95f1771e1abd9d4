// In any order, a partial sum is the sum of some of the terms. So if the accumulator holds the sum of every subset,
// then by induction on the tree no addition rounds or saturates. Terms with one range [lo, hi] form a class, and n of
// them sum to something in [n lo, n hi].
#include "checkers/solver/sums.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "checkers/rules/plan.h"
#include "checkers/rules/rounding.h"
#include "checkers/solver/integers.h"
#include "checkers/solver/query.h"
#include "numeric/interval.h"

namespace tpcheck::solver {
namespace {

constexpr double kEffort = 0.5;
constexpr size_t kMostClasses = 300;

// The number of terms with each range.
using Classes = std::map<std::pair<double, double>, int64_t>;

Enclosure whole_part(const Enclosure& x) { return between(std::ceil(x.lo), std::floor(x.hi), x.quantum); }

// The terms of each result: a line of `cells` along `axis`, times the one line of `factors`.
struct Lines {
  Grid<Enclosure> cells;
  int axis = 0;
  std::vector<Enclosure> factors = {point(1)};

  int64_t stored_length() const { return std::max(cells.shape()[axis], std::ssize(factors)); }
  int64_t count() const { return cells.size() / cells.shape()[axis]; }
  Enclosure any_term() const { return whole_part(hull_of(cells.cells())) * whole_part(hull_of<Enclosure>(factors)); }

  std::vector<Enclosure> terms(int64_t line) const {
    const std::vector<Enclosure> own = Rows(cells.shape(), axis).read(cells, line);
    std::vector<Enclosure> terms(stored_length());
    for (size_t k = 0; k < terms.size(); ++k) {
      terms[k] = whole_part(own[k % own.size()]) * whole_part(factors[k % factors.size()]);
    }
    return terms;
  }
};

// Of a product, the operand with more lines keeps them, as real weights do.
Lines lines_of(const std::vector<Grid<Enclosure>>& operands, int axis) {
  Lines lines = {operands[0], axis};
  if (operands.size() == 2) {
    Lines other = {operands[1], operands[1].rank() - 2};
    if (other.count() > lines.count()) std::swap(lines, other);
    for (int across = 0; across < other.cells.rank(); ++across) {
      if (across != other.axis) other.cells = collapsed(other.cells, across);
    }
    lines.factors.assign(other.cells.cells().begin(), other.cells.cells().end());
  }
  // Doubles must add the terms exactly to find the worst line.
  if (magnitude(lines.any_term()) * static_cast<double>(lines.stored_length()) < 0x1p52) return lines;
  return {collapsed(lines.cells), lines.axis, {hull_of<Enclosure>(lines.factors)}};
}

// The least and the greatest sum of all the terms, or of some of them.
Range reach_of(const std::vector<Enclosure>& terms, bool of_some) {
  Range reach;
  for (const Enclosure& term : terms) {
    reach.lo += of_some ? std::min(term.lo, 0.0) : term.lo;
    reach.hi += of_some ? std::max(term.hi, 0.0) : term.hi;
  }
  return reach;
}

class SumQuery {
 public:
  SumQuery(const Range& held, bool of_some, const Enclosure& start, Inquiry& inquiry)
      : held_(held), of_some_(of_some), start_(hull(start, point(0))), query_(Theory::Reals, inquiry, kEffort) {}

  // By induction on the length: it fails for `length` terms, and not for one fewer. So a model has the least length.
  Term misfit_of_like_terms(const Enclosure& term, Extent extent) {
    length_ = variable("length", whole(static_cast<double>(extent.lo)), whole(static_cast<double>(extent.hi)));
    const Term fewer = *length_ - 1;
    query_.assume(*length_ == whole(static_cast<double>(extent.lo)) ||
                  (fits(fewer * whole(term.lo) + whole(start_.lo)) && fits(fewer * whole(term.hi) + whole(start_.hi))));
    return !fits(start() + sum_of_class(term.lo, term.hi, *length_));
  }

  // Only the lines that reach lowest and highest matter.
  Term misfit_of_lines(const Lines& lines) {
    std::vector<Range> reaches;
    reaches.reserve(lines.count());
    for (int64_t line = 0; line < lines.count(); ++line) reaches.push_back(reach_of(lines.terms(line), of_some_));
    const int64_t lowest = std::ranges::min_element(reaches, {}, &Range::lo) - reaches.begin();
    const int64_t highest = std::ranges::max_element(reaches, {}, &Range::hi) - reaches.begin();
    const Term below = sum_of_line(lines.terms(lowest)) < whole(held_.lo);
    return below || sum_of_line(lines.terms(highest)) > whole(held_.hi);
  }

  SumSearch find(const Term& misfit, int64_t longest, const std::string& question) {
    query_.assume(misfit);
    const Outcome outcome = query_.check();
    query_.publish("sum", question);
    const bool has_length = outcome == Outcome::Possible && length_;
    return {outcome, has_length ? static_cast<int64_t>(query_.value(*length_)) : longest};
  }

 private:
  Term whole(double value) { return query_.context().int_val(fmt::format("{:.0f}", value + 0.0).c_str()); }
  Term fits(const Term& sum) { return sum >= whole(held_.lo) && sum <= whole(held_.hi); }
  Term start() { return magnitude(start_) == 0 ? whole(0) : variable("start", whole(start_.lo), whole(start_.hi)); }

  Term variable(const std::string& name, const Term& lo, const Term& hi) {
    query_.name_variables(name);
    Term value = query_.variable(query_.context().int_sort());
    query_.assume(value >= lo && value <= hi);
    return value;
  }

  Term sum_of_class(double lo, double hi, const Term& count) {
    const Term taken = of_some_ ? variable("taken", whole(0), count) : count;
    return variable("sum", taken * whole(lo), taken * whole(hi));
  }

  Term sum_of_line(const std::vector<Enclosure>& terms) {
    Classes classes;
    for (const Enclosure& term : terms) ++classes[{term.lo, term.hi}];
    if (classes.size() > kMostClasses) {
      const Range reach = reach_of(terms, of_some_);
      classes = {{{reach.lo, reach.hi}, 1}};
    }
    z3::expr_vector parts(query_.context());
    parts.push_back(start());
    for (const auto& [range, count] : classes) {
      parts.push_back(sum_of_class(range.first, range.second, whole(static_cast<double>(count))));
    }
    return z3::sum(parts);
  }

  Range held_;
  bool of_some_;
  Enclosure start_;
  Query query_;
  std::optional<Term> length_;
};

bool is_whole(const Enclosure& x) {
  return x.specials == kNoSpecial && has_reals(x) && x.quantum >= 0 && magnitude(x) < 0x1p200;
}

bool holds_in_f32(const Enclosure& x) {
  return rules::holds(Scalar::F32, x.quantum, magnitude(x)) && magnitude(x) <= format_of(Scalar::F32).highest;
}

}  // namespace

int summed_axis(const Program& program, const Node& node) {
  const auto* reduce = std::get_if<op::Reduce>(&node.operation);
  return reduce != nullptr ? reduce->axis : static_cast<int>(program.nodes[node.operands[0]].shape.size()) - 1;
}

SumSearch find_misfit_in_sum(const Program& program, NodeId id, const std::vector<Grid<Enclosure>>& operands,
                             const Enclosure& start, Inquiry& inquiry, const std::optional<Rounding>& partials) {
  const Node& node = program.nodes[id];
  const op::Accumulation& declared = *accumulation_of(node);
  const Rounding& acc = declared.acc;
  if (inquiry.effort <= 0 || acc.type == Scalar::Bool || declared.in_tensor_core) return {};
  // With a float accumulator, the operands and their products may be rounded to f32 first.
  const auto is_read_exactly = [&](const Enclosure& x) {
    return is_whole(x) && (!is_float(acc.type) || holds_in_f32(x));
  };
  for (const Grid<Enclosure>& operand : operands) {
    if (!is_read_exactly(hull_of(operand.cells()))) return {};
  }
  const int axis = summed_axis(program, node);
  const Lines lines = lines_of(operands, axis);
  const Enclosure term = lines.any_term();
  if (!is_read_exactly(start) || (acc.type == Scalar::F64 && !is_read_exactly(term))) return {};
  if (declared.products && magnitude(term) > whole_range(declared.products->type, term.quantum).hi) return {};

  const auto* reduce = std::get_if<op::Reduce>(&node.operation);
  const bool scans = reduce != nullptr && reduce->kind == op::Reduce::Kind::CumulativeSum;
  const bool of_some = scans || is_float(acc.type) || acc.saturate;
  // The accumulator holds all that a coarser type of its partial sums does.
  const Rounding& narrowest = partials ? *partials : acc;
  const Range held = whole_range(narrowest.type, std::min(term.quantum, start.quantum));
  const Extent extent = operands[0].extents()[axis];

  SumQuery query(held, of_some, whole_part(start), inquiry);
  const Term misfit =
      lines.stored_length() == 1 ? query.misfit_of_like_terms(term, extent) : query.misfit_of_lines(lines);
  SumSearch search = query.find(
      misfit, extent.hi,
      fmt::format("Can {} of the `{}` on line {} leave [{:.0f}, {:.0f}], where {} is exact? It has up to {} terms.",
                  of_some ? "a partial sum, in any order," : "the total", name_of(node.operation), node.location.line,
                  held.lo, held.hi, to_string(narrowest), extent.hi));
  search.result = term * between(scans ? 1.0 : static_cast<double>(extent.lo), static_cast<double>(extent.hi));
  search.result = between(search.result.lo, search.result.hi, term.quantum);
  return search;
}

}  // namespace tpcheck::solver
