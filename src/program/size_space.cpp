#include "program/size_space.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "program/capacity.h"
#include "program/case.h"
#include "program/signature.h"
#include "program/term.h"

namespace tpcheck {
namespace {

using op::Function;
using Term = Formula::Term;

// Simplifying a condition costs about as much as trying this many boxes.
constexpr int64_t kSimplifyCost = 256;

// Each dim that the formula reads, and whether it is under a function that polynomials cannot see through.
void collect_dims(const Formula& formula, bool opaque, std::map<int, bool>& dims) {
  const Term& term = formula.term();
  if (term.kind == Term::Kind::Dim) dims[term.dim] |= opaque;
  const bool clear = gives_bool(term.function) || term.function == Function::Add ||
                     term.function == Function::Subtract || term.function == Function::Multiply;
  for (const Formula& operand : term.operands) collect_dims(operand, opaque || !clear, dims);
}

std::map<int, bool> dims_read(const std::vector<Formula>& subjects) {
  std::map<int, bool> dims;
  for (const Formula& subject : subjects) collect_dims(subject, false, dims);
  return dims;
}

Sizes corner(const SizeBox& box, int64_t Extent::*end) {
  Sizes sizes(box.size());
  std::transform(box.begin(), box.end(), sizes.begin(), std::mem_fn(end));
  return sizes;
}

}  // namespace

std::vector<int> dims_in(const std::vector<Formula>& formulas) {
  std::vector<int> dims;
  for (const auto& read : dims_read(formulas)) dims.push_back(read.first);
  return dims;
}

std::optional<Sizes> SizeSpace::counterexample(const std::vector<Formula>& subjects, const BoxTest& holds,
                                               Prefer prefer) {
  const std::vector<int> order = split_order(subjects);
  SizeBox indices(dims_.size());
  SizeBox box(dims_.size());
  const auto narrow = [&](int dim, Extent range) {
    indices[dim] = range;
    box[dim] = {dims_[dim].size(range.lo), dims_[dim].size(range.hi)};
  };
  for (int dim = 0; dim < std::ssize(dims_); ++dim) narrow(dim, {0, dims_[dim].count() - 1});

  const std::function<bool()> fails = [&] {
    if (holds(box)) return false;
    spend(2);
    const auto open = std::find_if(order.begin(), order.end(), [&](int dim) { return !box[dim].fixed(); });
    if (open == order.end()) return true;
    const Extent whole = indices[*open];
    const int64_t middle = std::midpoint(whole.lo, whole.hi);
    for (const bool lower : {prefer == Prefer::Small, prefer == Prefer::Large}) {
      narrow(*open, lower ? Extent{whole.lo, middle} : Extent{middle + 1, whole.hi});
      if (fails()) return true;
    }
    narrow(*open, whole);
    return false;
  };
  if (!fails()) return std::nullopt;
  return corner(box, prefer == Prefer::Small ? &Extent::lo : &Extent::hi);
}

std::optional<Sizes> SizeSpace::counterexample(const Formula& condition) {
  if (condition.term().reads == 0) return certainly(condition, {}) ? std::nullopt : std::optional(smallest());
  auto answer = answers_.find(condition.text());
  // A counterexample from before the latest dim lacks its size.
  if (answer == answers_.end() || (answer->second && answer->second->size() < dims_.size()))
    answer = answers_.insert_or_assign(condition.text(), refute(condition)).first;
  return answer->second;
}

std::optional<Sizes> SizeSpace::refute(const Formula& condition) {
  const std::vector<int> order = split_order({condition});
  return counterexample({condition}, [&](const SizeBox& box) {
    if (certainly(condition, box)) return true;
    const SizeBox steps = lattice_steps(box);
    double count = 1;
    for (const int dim : order) count *= static_cast<double>(steps[dim].hi + 1);
    if (count < 4 * kSimplifyCost || std::isinf(condition.range(box).lo)) return false;
    if (!certainly(condition, box_of(corner(box, &Extent::lo))) ||
        !certainly(condition, box_of(corner(box, &Extent::hi))))
      return false;
    spend(kSimplifyCost);
    return certainly(on_lattice(condition, box, steps), steps);
  });
}

Sizes SizeSpace::smallest() const {
  Sizes sizes(dims_.size());
  std::transform(dims_.begin(), dims_.end(), sizes.begin(), [](const Dim& dim) { return dim.size(0); });
  return sizes;
}

std::string SizeSpace::when(const std::vector<Formula>& subjects, const Sizes& sizes) const {
  std::vector<std::string> parts;
  for (const int dim : dims_in(subjects)) parts.push_back(fmt::format("{} = {}", dims_[dim].name, sizes[dim]));
  return parts.empty() ? "" : fmt::format(" when {}", fmt::join(parts, " and "));
}

// Once the opaque dims are fixed, the normal form often settles all sizes of the others.
std::vector<int> SizeSpace::split_order(const std::vector<Formula>& subjects) const {
  const std::map<int, bool> opaque = dims_read(subjects);
  std::vector<int> order = dims_in(subjects);
  const auto rank = [&](int dim) { return std::pair(!opaque.at(dim), dims_[dim].count()); };
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return rank(a) < rank(b); });
  return order;
}

// With each dim N replaced by (its least size) + (its step) * N, which shows what divides it.
Formula SizeSpace::on_lattice(const Formula& formula, const SizeBox& box, const SizeBox& steps) const {
  const Term& term = formula.term();
  if (term.reads == 0) return formula;
  if (term.kind == Term::Kind::Dim)
    return box[term.dim].fixed() ? box[term.dim].lo : dims_[term.dim].step * formula + box[term.dim].lo;
  std::vector<Formula> operands = term.operands;
  for (Formula& operand : operands) operand = on_lattice(operand, box, steps);
  if (term.function == Function::Min || term.function == Function::Max) {
    for (const int low : {0, 1}) {
      if (certainly(at_most(operands[low], operands[1 - low]), steps))
        return operands[term.function == Function::Min ? low : 1 - low];
    }
  }
  return formula_of(term.function, std::move(operands));
}

SizeBox SizeSpace::lattice_steps(const SizeBox& box) const {
  SizeBox steps(box.size());
  for (int dim = 0; dim < std::ssize(box); ++dim) steps[dim].hi = (box[dim].hi - box[dim].lo) / dims_[dim].step;
  return steps;
}

void SizeSpace::spend(int64_t trials) {
  if ((trials_ += trials) > kMaxSizeTrials)
    throw Unsupported({}, "there are too many sizes to decide that this holds at each: narrow the dims' ranges");
}

}  // namespace tpcheck
