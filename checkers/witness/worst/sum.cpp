// Builds one line of terms, and gives it to every sum of the site.
#include "checkers/rules/kernel_order.h"
#include "checkers/witness/block_patterns.h"
#include "checkers/witness/constructions.h"
#include "checkers/witness/worst/feed.h"
#include "checkers/witness/worst/spilled_sum.h"
#include "checkers/witness/worst/sum_ending.h"
#include "reference/evaluate.h"
#include "reference/ideal.h"

namespace tpcheck::witness {
namespace {

using Kind = op::Reduce::Kind;

// Elements that are read or written in about a second.
constexpr double kElements = 0x1p25;

// A tensor that gives the terms one factor.
struct Operand {
  NodeId node = 0;
  Shape shape;
  int64_t length = 1;  // Along the sum: 1 where it is broadcast.
  int64_t stride = 1;
  std::optional<Socket> socket;

  int64_t size() const { return element_count(shape); }
};

// The terms of the site's sums are products of one or two operands.
struct Products {
  op::Accumulation accumulation;
  int64_t length = 0;
  std::vector<Operand> operands;
  std::optional<Scalar> rounded_to;
};

// `from_last` counts the axis of the sum from the end.
Operand operand_of(const Site& site, NodeId node, int from_last) {
  Operand operand = {node, site.shape_of(node)};
  if (from_last < std::ssize(operand.shape)) {
    operand.length = operand.shape.rbegin()[from_last];
    operand.stride = element_count({operand.shape.end() - from_last, operand.shape.end()});
  }
  operand.socket = socket_of(site, node);
  const auto has_codes = [&](NodeId id) {
    return std::holds_alternative<op::Quantize>(site.program().nodes[id].operation);
  };
  if (operand.socket &&
      (site.program().tensors[operand.socket->tensor].blocks || std::ranges::any_of(operand.socket->path, has_codes)))
    operand.socket.reset();
  return operand;
}

std::optional<Products> products_of(const Site& site) {
  const Program& program = site.program();
  const Node& node = site.node();
  if (const auto* matmul = std::get_if<op::Matmul>(&node.operation)) {
    const Operand a = operand_of(site, node.operands[0], 0);
    return Products{matmul->accumulation, a.length, {a, operand_of(site, node.operands[1], 1)}};
  }
  const auto* reduce = std::get_if<op::Reduce>(&node.operation);
  if (!reduce || (reduce->kind != Kind::Sum && reduce->kind != Kind::Mean && reduce->kind != Kind::CumulativeSum))
    return std::nullopt;
  const int from_last = static_cast<int>(node.shape.size()) - 1 - reduce->axis;
  const Operand terms = operand_of(site, node.operands[0], from_last);
  Products products = {reduce->accumulation, terms.length, {terms}};
  if (terms.socket) return products;

  const Node* source = &program.nodes[terms.node];
  Scalar type = source->type;
  while (std::holds_alternative<op::Convert>(source->operation)) {
    source = &program.nodes[source->operands[0]];
    if (is_narrower(source->type, type)) type = source->type;
  }
  if (!is_function(*source, {op::Function::Multiply})) return std::nullopt;
  products.operands = {operand_of(site, source->operands[0], from_last),
                       operand_of(site, source->operands[1], from_last)};
  products.rounded_to = type;
  return products;
}

// Its values are those of the first node on its path that has its narrowest type, times what follows that.
FreeFactor factor_of(const Site& site, const Socket& socket) {
  FreeFactor factor = {socket.range, socket.type};
  for (const NodeId id : socket.path) {
    const Node& node = site.program().nodes[id];
    const auto* convert = std::get_if<op::Convert>(&node.operation);
    if (node.type != socket.type || (!convert && id != socket.path.back())) continue;
    factor.unit = socket.scale / socket_of(site, id).value().scale;
    if (convert && is_narrower(socket.type, site.program().tensors[socket.tensor].type.type))
      factor.rounding = convert->rounding;
    if (factor.rounding) break;
  }
  return factor;
}

// Takes the line of the weights, and the sign, that let the sum and the weights' own errors add up to the most.
int64_t choose_weights(TermSource& source, const Operand& operand, const std::vector<double>& values) {
  const Range range = source.a.range;
  const double own_worth = std::max(-range.lo, range.hi) * 512;
  const int64_t lines = operand.size() / operand.length;
  std::vector<std::array<double, 2>> scores(lines);
  for (int64_t i = 0; i < operand.size(); ++i) {
    const double weight = values[i];
    const double own = std::abs(weight - round_unbounded(weight, source.weight_type, Direction::Nearest)) * own_worth;
    auto& score = scores[i / (operand.length * operand.stride) * operand.stride + i % operand.stride];
    score[0] += std::max(weight * range.lo, weight * range.hi) + own;
    score[1] += std::max(-weight * range.lo, -weight * range.hi) + own;
  }
  const int64_t line = std::ranges::max_element(scores, {}, std::ranges::max) - scores.begin();
  source.sign = scores[line][0] >= scores[line][1] ? 1 : -1;
  source.weights.resize(operand.length);
  for (int64_t k = 0; k < operand.length; ++k)
    source.weights[k] = values[(line / operand.stride * operand.length + k) * operand.stride + line % operand.stride];
  if (std::ranges::count(source.weights, source.weights[0]) == operand.length) source.weights.resize(1);
  return line;
}

// The values of weights that vary in a block format, once they are all as large as they can be. They go into `tensors`.
std::optional<std::vector<double>> largest_blocks(const Site& site, const Operand& operand,
                                                  std::map<int, Tensor>& tensors) {
  const std::optional<Socket> socket = socket_of(site, operand.node);
  if (!socket || !site.program().tensors[socket->tensor].blocks) return std::nullopt;
  const TensorDecl& tensor = site.program().tensors[socket->tensor];
  const ValidBlocks valid(*tensor.blocks, site.range_of(socket->tensor));
  if (!valid.exist()) return std::nullopt;
  Case input = site.constants;
  input.values[socket->tensor] = tensors[socket->tensor] = largest_values(valid, shape_at(tensor.shape, input.sizes));
  return reference::representatives(reference::evaluate(site.program(), input, {operand.node}).at(operand.node));
}

void choose_sign(TermSource& source) {
  const double positive = source.largest(0).value;
  source.sign = -1;
  if (source.largest(0).value <= positive) source.sign = 1;
}

// The operand with these values along each of its lines.
Tensor filled(const Site& site, const Operand& operand, const std::vector<double>& line,
              const std::vector<int8_t>& leans) {
  const auto repeated = [&]<class T>(const std::vector<T>& along) {
    std::vector<T> all;
    all.reserve(along.empty() ? 0 : operand.size());
    while (!along.empty() && std::ssize(all) < operand.size()) {
      for (int64_t k = 0; k < operand.length; ++k) all.insert(all.end(), operand.stride, along[k]);
    }
    return all;
  };
  return plugged(site, operand.socket.value(), repeated(line), repeated(leans));
}

// A rounding that lowers a factor's share of the term is one that leans against raising it.
Tensor with_factors(const Site& site, const Operand& operand, const TermSource& source, const std::vector<Term>& terms,
                    bool is_first) {
  std::vector<double> line;
  std::vector<int8_t> leans;
  const bool is_rounded = is_first || !source.b ? source.a.rounding.has_value() : source.b->rounding.has_value();
  for (const Term& term : terms) {
    line.push_back(is_first ? term.a : term.b);
    if (is_rounded) leans.push_back(static_cast<int8_t>(-source.raising(is_first ? term.b : term.a)));
  }
  return filled(site, operand, line, leans);
}

// A user's kernel may well add as the built-in one does, or in turn.
std::vector<SumOrder> orders_of(const Site& site, const Products& products) {
  std::vector<SumOrder> orders = rules::sum_orders(site.plan, site.id, site.box());
  const SumOrder in_turn = {products.length};
  const bool may_be_in_turn = site.plan.any_kernel() && products.accumulation.order == op::Order::Any;
  if (may_be_in_turn && std::ranges::count(orders, in_turn) == 0) orders.push_back(in_turn);
  return orders;
}

}  // namespace

Constructions of_sum(const Site& site) {
  std::optional<Products> products = products_of(site);
  if (!products || !is_float(products->accumulation.acc.type)) return {};
  std::vector<Operand>& operands = products->operands;
  const auto is_free = [&](const Operand& operand) { return operand.socket && operand.length == products->length; };
  if (!is_free(operands.front())) std::swap(operands.front(), operands.back());
  const Operand& first = operands.front();
  const Operand& second = operands.back();
  const auto elements = static_cast<double>(std::max(first.size(), second.size()));
  const std::vector<SumOrder> orders = orders_of(site, *products);
  if (!is_free(first) || elements > kElements * std::max(site.effort, 0x1p-6) || orders.empty()) return {};

  TermSource source = {.a = factor_of(site, first.socket.value()), .product_type = products->rounded_to};
  std::map<int, Tensor> constants;
  std::optional<int64_t> line;
  if (operands.size() == 2 && !second.socket) {
    // An operand that a case cannot choose is what other tensors make it, at the top of their ranges.
    std::optional<std::vector<double>> weights = fixed_values(site, second.node);
    if (!weights) weights = largest_blocks(site, second, constants);
    if (!weights) weights = assumed_values(site, second.node, constants);
    if (!weights || constants.contains(first.socket->tensor)) return {};
    source.weight_type = site.program().nodes[second.node].type;
    line = choose_weights(source, second, *weights);
  } else {
    source.squares = operands.size() == 2 && second.socket && second.socket->tensor == first.socket->tensor;
    if (second.socket && operands.size() == 2 && !source.squares) source.b = factor_of(site, *second.socket);
    choose_sign(source);
    // One value serves all the terms.
    if (source.b && !is_free(second)) {
      source.weights = {source.largest(0).b};
      source.b.reset();
      constants.emplace(second.socket->tensor, filled(site, second, source.weights, {}));
    }
  }
  double reach = 0;
  for (int64_t k = 0; k < std::ssize(source.weights); ++k) reach += std::abs(source.largest(k).value);
  if (source.alike()) reach *= static_cast<double>(products->length);
  if (!(reach > 0x1p-800 && reach < std::min(format_of(products->accumulation.acc.type).highest, 0x1p800))) return {};

  const Ending ending = ending_of(site, source.sign, line);
  Constructions constructions;
  const auto add = [&](const char* origin, const std::vector<Term>& terms) {
    Construction construction = {origin, constants};
    construction.values.emplace(first.socket->tensor, with_factors(site, first, source, terms, true));
    if (source.b) construction.values.emplace(second.socket->tensor, with_factors(site, second, source, terms, false));
    construction.values.insert(ending.biases.begin(), ending.biases.end());
    constructions.push_back(std::move(construction));
  };
  if (site.plan.rdu && site.plan.nodes[site.id].partials) {
    const rules::RduProduct product(site.plan, site.id, {products->length, products->length});
    add("partial sums that spill halfway between two values", spilling_terms(source, product, site.plan.rdu->machine));
  }
  for (const SumOrder& order : orders) {
    const SumTask task = {source, order, products->accumulation.acc, site.plan.generation.value_or(Generation::Hopper),
                          site.effort / static_cast<double>(orders.size())};
    std::vector<Term> worst;
    double most = -1;
    for (std::vector<Term>& terms : losing_terms(task)) {
      if (const double error = land(terms, task, ending); error > most)
        std::tie(most, worst) = std::pair(error, std::move(terms));
    }
    if (!worst.empty()) add("terms that all round the same way", worst);
  }
  return constructions;
}

}  // namespace tpcheck::witness
