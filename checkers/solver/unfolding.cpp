#include "checkers/solver/unfolding.h"

#include <algorithm>
#include <bit>

#include "checkers/rules/plan.h"
#include "checkers/solver/chain.h"
#include "core/overloaded.h"
#include "numeric/interval.h"
#include "program/case.h"
#include "program/values.h"

namespace tpcheck::solver {
namespace {

constexpr int kMostVisits = 300;
constexpr size_t kMostSingles = 3;
constexpr int64_t kMostWeights = 1 << 20;
// An inquiry's effort for reading one weight, and for enclosing one.
constexpr double kEffortPerWeight = 3e-7;
constexpr double kEffortPerCell = 2e-8;

std::vector<bool> varying_nodes(const Program& program) {
  std::vector<bool> varies;
  for (const Node& node : program.nodes) {
    const auto* leaf = std::get_if<op::Leaf>(&node.operation);
    varies.push_back(leaf != nullptr ? program.tensors[leaf->tensor].varies()
                                     : std::ranges::any_of(node.operands, [&](NodeId id) { return varies[id]; }));
  }
  return varies;
}

}  // namespace

// The first pass only finds the elements that are read alone, which the sums of the second then keep apart.
Unfolding::Unfolding(const Knowledge& source, NodeId root, const Sizes& sizes, int runs)
    : source_(source), sizes_(sizes), runs_(runs), varies_(varying_nodes(source.program)), knowledge_{program_} {
  knowledge_.facts = [this](NodeId id) {
    return ranges_.contains(id) ? NodeFacts{ranges_.at(id), 0} : NodeFacts{anything(), kInfinity};
  };
  const Part element = worst_element(root);
  for (int pass = 0; pass < 2 && visits_left_ >= 0; ++pass) {
    for (const Patch& patch : std::exchange(patches_, {})) {
      const Shape shape = shape_at(source.program.tensors[patch.tensor].shape, sizes);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        std::set<int64_t>& singles = singles_[shape[axis]];
        if (count_of(patch.part[axis]) == 1 && singles.size() < kMostSingles) singles.insert(patch.part[axis][0].first);
      }
    }
    program_ = {};
    program_.math = source.program.math;
    ranges_.clear();
    scalars_.clear();
    visits_left_ = kMostVisits;
    root_ = scalar(root, element);
  }
  const std::string name = name_of_node(source.program, root);
  program_.tensors.push_back({.name = name, .role = Role::Output, .node = root_});
}

// The one whose ideal can be largest. Where the rules tell none apart, one at the end, which has a whole scan behind
// it, and off the diagonal.
Part Unfolding::worst_element(NodeId root) const {
  const Grid<Enclosure> ideal = source_.ideal(root);
  const auto size = [](const Enclosure& x) { return x.specials == kNoSpecial ? magnitude(x) : kInfinity; };
  int64_t cell = 0;
  for (int64_t i = 0; i < ideal.size(); ++i) cell = size(ideal[i]) >= size(ideal[cell]) ? i : cell;
  const Shape shape = shape_of(root);
  const bool transposes = std::ranges::any_of(
      source_.program.nodes, [](const Node& node) { return std::holds_alternative<op::Transpose>(node.operation); });
  Part element(shape.size());
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; cell /= ideal.shape()[axis--]) {
    const int64_t aside = transposes && axis + 2 == std::ssize(shape) && shape[axis] > 1 ? 1 : 0;
    element[axis] = only(ideal.shape()[axis] > 1 ? cell % ideal.shape()[axis] : shape[axis] - 1 - aside);
  }
  return element;
}

// Of the first `count` elements of a row. A short run makes up what whole multiples of the long one miss.
std::vector<Runs> Unfolding::parts_of_row(int64_t length, int64_t count) const {
  if (runs_ == 0) return {Runs{{0, count - 1}}};
  std::set<int64_t> singles = singles_.contains(length) ? singles_.at(length) : std::set<int64_t>();
  singles.erase(singles.lower_bound(count), singles.end());
  if (singles.empty()) singles.insert(count - 1);
  std::vector<Runs> parts;
  Runs rest;
  int64_t next = 0;
  for (const int64_t single : singles) {
    parts.push_back(only(single));
    if (single > next) rest.emplace_back(next, single - 1);
    next = single + 1;
  }
  if (count > next) rest.emplace_back(next, count - 1);
  if (rest.empty()) return parts;
  const auto short_run = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::sqrt(count_of(rest)))));
  if (auto& [first, last] = rest.back(); runs_ > 1 && last - first >= short_run) {
    parts.push_back({{last - short_run + 1, last}});
    last -= short_run;
  }
  parts.push_back(rest);
  return parts;
}

NodeId Unfolding::add(Operation operation, std::vector<NodeId> operands, Scalar type) {
  program_.nodes.push_back({std::move(operation), std::move(operands), {}, type, location_});
  return static_cast<NodeId>(program_.nodes.size()) - 1;
}

NodeId Unfolding::literal(double value, bool is_integer) {
  return add(op::Literal{{value, value, value, ""}}, {}, is_integer ? Scalar::I64 : Scalar::F32);
}

// Integers stay integers in a ring operation, and are wide enough not to wrap.
NodeId Unfolding::apply(Function function, std::vector<NodeId> operands) {
  const bool keeps_integers = function != Function::Divide && function != Function::Sqrt && function != Function::Exp &&
                              function != Function::Log;
  const bool on_integers = keeps_integers && std::ranges::all_of(operands, [&](NodeId id) { return is_integer(id); });
  return add(op::Elementwise{function}, std::move(operands), on_integers ? Scalar::I64 : Scalar::F32);
}

NodeId Unfolding::rounded(NodeId operand, const Rounding& rounding) {
  return add(op::Convert{rounding, true}, {operand}, rounding.type);
}

NodeId Unfolding::mean(NodeId total, int64_t count) {
  const auto n = static_cast<double>(count);
  return std::has_single_bit(static_cast<uint64_t>(count)) ? apply(Function::Multiply, {total, literal(1 / n, false)})
                                                           : apply(Function::Divide, {total, literal(n, false)});
}

NodeId Unfolding::fold(Function function, const std::vector<Runs>& parts,
                       const std::function<NodeId(const Runs&)>& term) {
  NodeId result = term(parts.back());
  for (auto part = parts.rbegin() + 1; part != parts.rend(); ++part) result = apply(function, {result, term(*part)});
  return result;
}

NodeId Unfolding::sum(const std::vector<Runs>& parts, const std::function<NodeId(const Runs&)>& term) {
  return fold(Function::Add, parts, [&](const Runs& runs) {
    const NodeId one = term(runs);
    const auto count = static_cast<double>(count_of(runs));
    return count == 1 ? one : apply(Function::Multiply, {one, literal(count, is_integer(one))});
  });
}

// A sum of the products of one or two factors. Against real weights, the inputs go by the weights' signs.
NodeId Unfolding::dot(int64_t length, int64_t count, const std::function<Factors(const Runs&)>& factors) {
  const Factors first = factors(only(0));
  const auto is_weight = [&](const auto& factor) {
    return fixed_value(factor.first, factor.second) && fixed_.at(factor.first).size() > 1;
  };
  const auto weight = std::ranges::find_if(first, is_weight) - first.begin();
  if (first.size() == 1 || weight == 2 || count > kMostWeights) {
    return sum(parts_of_row(length, count), [&](const Runs& runs) {
      std::vector<NodeId> operands;
      for (const auto& [id, part] : factors(runs)) operands.push_back(scalar(id, part));
      return operands.size() == 1 ? operands[0] : apply(Function::Multiply, operands);
    });
  }
  const auto weight_at = [&](int64_t k) {
    const auto [id, part] = factors(only(k))[weight];
    return fixed_value(id, part).value_or(0);
  };
  effort_ += static_cast<double>(count) * kEffortPerWeight;
  std::map<int, std::pair<Runs, double>> groups;
  for (int64_t k = 0; k < count; ++k) {
    const double value = weight_at(k);
    auto& [runs, total] = groups[k + 1 == count && runs_ > 1 ? 0 : value < 0 ? 1 : 2];
    append(runs, k);
    total += value;
  }
  std::map<Runs, double> totals;
  std::vector<Runs> parts;
  parts.reserve(groups.size());
  for (const auto& entry : groups) parts.push_back(totals.insert(entry.second).first->first);
  return fold(Function::Add, parts, [&](const Runs& runs) {
    const auto [id, part] = factors(runs)[1 - weight];
    const NodeId other = scalar(id, part);
    const double total = totals.at(runs);
    return apply(Function::Multiply, {other, literal(total, is_integer(other) && total == std::floor(total))});
  });
}

std::optional<double> Unfolding::fixed_value(NodeId id, const Part& part) {
  if (varies_[id]) return std::nullopt;
  if (!fixed_.contains(id)) {
    fixed_[id] = source_.ideal(id);
    effort_ += static_cast<double>(fixed_.at(id).size()) * kEffortPerCell;
  }
  const Grid<Enclosure>& grid = fixed_.at(id);
  int64_t cell = 0;
  for (int axis = 0; axis < grid.rank(); ++axis) {
    cell = cell * grid.shape()[axis] + std::min(part[axis][0].first, grid.shape()[axis] - 1);
  }
  const Enclosure& x = grid[cell];
  if (!has_reals(x)) return may_be(x, kPlusInfinity) ? kInfinity : -kInfinity;
  return x.hi - x.lo <= 0x1p-30 * magnitude(x) && magnitude(x) < kInfinity ? std::optional(x.hi) : std::nullopt;
}

NodeId Unfolding::input(int tensor, const Part& part) {
  const TensorDecl& decl = source_.program.tensors[tensor];
  Scalar type = decl.type.type;
  Range range = value_range(decl, box_of(sizes_));
  range = {std::max(range.lo, format_of(type).lowest), std::min(range.hi, format_of(type).highest)};
  // A case has blocks at the top of their range.
  if (!decl.varies() || decl.blocks || range.lo > range.hi) return literal(range.hi, !is_float(type));
  const int quantum = spacing_exponent(type, 0);
  // Many equal values of few bits have an exact sum.
  const Scalar narrow = count_of(part) > 1 ? Scalar::BF16 : Scalar::F32;
  if (const Range within = values_within(range, narrow);
      is_float(type) && format_of(narrow).precision < format_of(type).precision && within.lo <= within.hi) {
    std::tie(range, type) = std::pair(within, narrow);
  }
  const NodeId id = add(op::Leaf{static_cast<int>(patches_.size())}, {}, type);
  program_.tensors.push_back({.name = decl.name, .type = {type}, .node = id});
  patches_.push_back({.tensor = tensor, .part = part});
  ranges_[id] = between(range.lo, range.hi, quantum);
  return id;
}

// Small integers in floats stay integers for as long as the rules know them to be exact.
NodeId Unfolding::elementwise(NodeId id, const Part& part) {
  const Node& node = source_.program.nodes[id];
  std::vector<NodeId> operands;
  operands.reserve(node.operands.size());
  for (const NodeId operand : node.operands)
    operands.push_back(scalar(operand, broadcast_from(shape_of(operand), part)));
  const bool is_exact = source_.facts(id).error == 0;
  if (const auto* convert = std::get_if<op::Convert>(&node.operation)) {
    return is_exact && is_integer(operands[0]) ? operands[0] : rounded(operands[0], convert->rounding);
  }
  if (is_exact && is_function(node, {Function::Add, Function::Subtract, Function::Multiply, Function::Negate})) {
    return apply(std::get<op::Elementwise>(node.operation).function, operands);
  }
  return add(node.operation, operands, node.type);
}

NodeId Unfolding::reduced(NodeId id, const op::Reduce& reduce, const Part& part) {
  using Kind = op::Reduce::Kind;
  const NodeId operand = source_.program.nodes[id].operands[0];
  const int64_t length = shape_of(operand)[reduce.axis];
  if (reduce.kind == Kind::Max || reduce.kind == Kind::Min || reduce.kind == Kind::LogSumExp) {
    return fold(reduce.kind == Kind::Min ? Function::Min : Function::Max, parts_of_row(length, length),
                [&](const Runs& runs) { return scalar(operand, with_axis(part, reduce.axis, runs)); });
  }
  const Node& terms = source_.program.nodes[operand];
  const bool is_weighted =
      is_function(terms, {Function::Multiply}) && varies_[terms.operands[0]] != varies_[terms.operands[1]];
  const auto factors = [&](const Runs& runs) {
    Factors result;
    for (const NodeId factor : is_weighted ? terms.operands : std::vector{operand}) {
      result.emplace_back(factor, broadcast_from(shape_of(factor), with_axis(part, reduce.axis, runs)));
    }
    return result;
  };
  const int64_t count = reduce.kind == Kind::CumulativeSum ? part[reduce.axis].back().second + 1 : length;
  const NodeId total = rounded(dot(length, count, factors), reduce.accumulation.acc);
  return reduce.kind == Kind::Mean ? mean(total, length) : total;
}

NodeId Unfolding::product(NodeId id, const Part& part) {
  const Node& node = source_.program.nodes[id];
  const Shape left = shape_of(node.operands[0]);
  const Shape right = shape_of(node.operands[1]);
  const int last = static_cast<int>(part.size()) - 1;
  const auto factors = [&](const Runs& runs) {
    return Factors{{node.operands[0], broadcast_from(left, with_axis(part, last, runs))},
                   {node.operands[1], broadcast_from(right, with_axis(part, last - 1, runs))}};
  };
  return rounded(dot(left.back(), left.back(), factors), std::get<op::Matmul>(node.operation).accumulation.acc);
}

NodeId Unfolding::normalized(NodeId id, const op::Normalize& normalize, const Part& part) {
  using Kind = op::Normalize::Kind;
  const NodeId operand = source_.program.nodes[id].operands[0];
  const int64_t length = shape_of(operand).back();
  const std::vector<Runs> parts = parts_of_row(length, length);
  const auto x = [&](const Runs& runs) {
    return scalar(operand, with_axis(part, static_cast<int>(part.size()) - 1, runs));
  };
  const bool exponentiates = normalize.kind == Kind::Softmax || normalize.kind == Kind::LogSoftmax;
  std::optional<NodeId> shift;
  if (exponentiates) shift = fold(Function::Max, parts, x);
  if (normalize.kind == Kind::LayerNorm) shift = mean(sum(parts, x), length);
  const auto shifted = [&](const Runs& runs) { return shift ? apply(Function::Subtract, {x(runs), *shift}) : x(runs); };
  const auto term = [&](const Runs& runs) {
    const NodeId value = shifted(runs);
    return exponentiates ? apply(Function::Exp, {value}) : apply(Function::Multiply, {value, value});
  };
  const NodeId total = rounded(sum(parts, term), normalize.accumulation.acc);
  if (normalize.kind == Kind::Softmax) return apply(Function::Divide, {term(part.back()), total});
  if (exponentiates) return apply(Function::Subtract, {shifted(part.back()), apply(Function::Log, {total})});
  const NodeId square = normalize.kind == Kind::L2Norm ? total : mean(total, length);
  const NodeId root = apply(Function::Sqrt, {apply(Function::Add, {square, literal(normalize.eps.nearest, false)})});
  return apply(Function::Divide, {shifted(part.back()), root});
}

// A weighted mean of equal values is that value.
NodeId Unfolding::attended(NodeId id, const Part& part) {
  const NodeId values = source_.program.nodes[id].operands[2];
  const Shape shape = shape_of(values);
  Part source = part;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) source[axis] = {{0, shape[axis] - 1}};
  return scalar(values, source);
}

NodeId Unfolding::define(NodeId id, const Part& part) {
  const Node& node = source_.program.nodes[id];
  if (std::holds_alternative<op::Literal>(node.operation)) return add(node.operation, {}, node.type);
  if (const std::optional<double> value = fixed_value(id, part)) {
    return literal(*value, !is_float(node.type) && *value == std::floor(*value) && std::isfinite(*value));
  }
  const auto of_source = [&] {
    const auto [operand, source] = source_of(source_.program, node, part, sizes_);
    return scalar(operand, source);
  };
  // Among equal values, that is also the index that a TopK gives.
  const auto position = [&] { return literal(static_cast<double>(part.back().back().second), true); };
  const Overloaded by_kind{
      [&](const op::Leaf& leaf) { return input(leaf.tensor, part); },
      [&](const op::DimValue& value) { return literal(static_cast<double>(sizes_[value.dim]), true); },
      [&](const op::Iota&) { return position(); },
      [&](const op::Convert&) { return elementwise(id, part); },
      [&](const op::Elementwise&) { return elementwise(id, part); },
      [&](const op::Reduce& reduce) { return reduced(id, reduce, part); },
      [&](const op::Matmul&) { return product(id, part); },
      [&](const op::Normalize& normalize) { return normalized(id, normalize, part); },
      [&](const op::Attention&) { return attended(id, part); },
      [&](const op::Quantize&) { return scalar(node.operands[0], part); },
      [&](const op::Rope&) { return scalar(node.operands[0], broadcast_from(shape_of(node.operands[0]), part)); },
      [&](const op::TopK& top) { return top.indices ? position() : of_source(); },
      [&](const auto&) { return of_source(); }};
  const NodeId result = std::visit(by_kind, node.operation);
  return !is_float(node.type) && !is_integer(result) ? rounded(result, {node.type}) : result;
}

NodeId Unfolding::scalar(NodeId id, const Part& part) {
  if (const auto known = scalars_.find({id, part}); known != scalars_.end()) return known->second;
  if (--visits_left_ < 0) return literal(0, true);
  const Location reader = std::exchange(location_, source_.program.nodes[id].location);
  const NodeId result = define(id, part);
  location_ = reader;
  return scalars_[{id, part}] = result;
}

double Unfolding::elements_of(NodeId input) const {
  // An operation that Z3 cannot express, such as x ^ y, is a variable too.
  const auto* leaf = std::get_if<op::Leaf>(&program_.nodes[input].operation);
  return leaf ? count_of(patches_[leaf->tensor].part) : 0;
}

Knowledge Unfolding::pinned(const std::map<int, double>& inputs) const {
  const auto facts = [this, inputs](NodeId id) {
    const auto* leaf = std::get_if<op::Leaf>(&program_.nodes[id].operation);
    return leaf != nullptr && inputs.contains(leaf->tensor) ? NodeFacts{point(inputs.at(leaf->tensor)), 0}
                                                            : knowledge_.facts(id);
  };
  return {program_, facts};
}

// The elements that the chain does not read are like most of those that it does.
Filling Unfolding::filling(const std::map<int, double>& inputs) const {
  Filling filling;
  for (const auto& [index, value] : inputs) {
    filling.patches.push_back(patches_[index]);
    filling.patches.back().value = value;
  }
  std::ranges::stable_sort(filling.patches, std::greater<>(), [](const Patch& patch) { return count_of(patch.part); });
  for (const Patch& patch : filling.patches) filling.values.emplace(patch.tensor, patch.value);
  return filling;
}

}  // namespace tpcheck::solver
