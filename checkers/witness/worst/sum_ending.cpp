#include "checkers/witness/worst/sum_ending.h"

#include "reference/walk.h"

namespace tpcheck::witness {
namespace {

using F = op::Function;

constexpr int64_t kLargestBias = 1 << 20;
constexpr int kLandings = 3;

bool keeps_values(const Node& node) {
  return std::holds_alternative<op::Convert>(node.operation) || std::holds_alternative<op::Reshape>(node.operation) ||
         std::holds_alternative<op::Transpose>(node.operation);
}

// The nodes after the site, up to the subject, each with its operand that comes from the site.
std::optional<std::vector<std::pair<NodeId, int>>> path_to_subject(const Site& site) {
  const Program& program = site.program();
  std::vector<bool> is_reached(program.nodes.size());
  is_reached[site.id] = true;
  const NodeId root = program.tensors[site.subject].node;
  for (NodeId id = site.id + 1; id <= root; ++id) {
    const Node& node = program.nodes[id];
    const bool is_linear =
        keeps_values(node) || is_function(node, {F::Negate, F::Add, F::Subtract, F::Multiply, F::Divide});
    is_reached[id] =
        is_linear && std::ranges::count_if(node.operands, [&](NodeId x) -> bool { return is_reached[x]; }) == 1;
  }
  if (!is_reached[root]) return std::nullopt;
  std::vector<std::pair<NodeId, int>> path;
  for (NodeId id = root; id != site.id; id = program.nodes[id].operands[path.front().second])
    path.insert(path.begin(), {id, is_reached[program.nodes[id].operands[0]] ? 0 : 1});
  return path;
}

// The value of the other operand of a node on the path: the greatest, or with a negative `sign` the least.
std::optional<double> other_value(const Site& site, NodeId node, int sign, std::optional<int64_t> line,
                                  Ending& ending) {
  const int64_t size = element_count(site.shape_of(node));
  if (size > kLargestBias) return std::nullopt;
  if (const std::optional<Socket> socket = socket_of(site, node)) {
    if (site.program().tensors[socket->tensor].blocks) return std::nullopt;
    const double end = FreeFactor{socket->range, socket->type, socket->scale}.at(sign * kInfinity, Direction::Nearest);
    ending.biases.emplace(socket->tensor, plugged(site, *socket, std::vector(size, end)));
    return end;
  }
  const std::optional<std::vector<double>> values = fixed_values(site, node);
  if (!values) return std::nullopt;
  return line ? (*values)[*line % size] : sign > 0 ? std::ranges::max(*values) : std::ranges::min(*values);
}

struct Total {
  double computed = 0;
  double ideal = 0;
};

Total total_of(const std::vector<Term>& terms, const SumTask& task) {
  // Only a tensor core looks at the factors.
  const bool takes_factors = task.order.lane == SumOrder::Lane::TensorCores;
  std::vector<double> a(terms.size());
  std::vector<double> b(terms.size(), 1);
  double rounded = 0;
  double rest = 0;
  for (size_t k = 0; k < terms.size(); ++k) {
    a[k] = takes_factors ? task.source.sign * terms[k].a : terms[k].value;
    if (takes_factors) b[k] = terms[k].b;
    const double next = rounded + terms[k].value;
    rest += lost_in(rounded, terms[k].value, next) + terms[k].loss;
    rounded = next;
  }
  return {add_in_order(task.order, a, b, fused_add(task.acc), task.generation), rounded + rest};
}

// From the last term back, until they have changed by about `change`, and by no more.
void shift(std::vector<Term>& terms, const TermSource& source, double change, double slack) {
  for (int64_t k = std::ssize(terms) - 1; k >= 0 && (change < 0 || change > slack); --k) {
    const Term moved = source.moved(k, terms[k], terms[k].value + change);
    change -= moved.value - terms[k].value;
    terms[k] = moved;
  }
}

}  // namespace

Ending ending_of(const Site& site, int sign, std::optional<int64_t> line) {
  const auto path = path_to_subject(site);
  if (!path) return {};
  Ending ending;
  const auto* reduce = std::get_if<op::Reduce>(&site.node().operation);
  if (reduce && reduce->kind == op::Reduce::Kind::Mean)
    ending.scale /= static_cast<double>(site.shape_of(site.node().operands[0])[reduce->axis]);
  for (const auto& [id, side] : *path) {
    const Node& node = site.program().nodes[id];
    const auto* convert = std::get_if<op::Convert>(&node.operation);
    const Scalar narrowest = ending.rounding ? ending.rounding->type : Scalar::F32;
    if (convert && is_narrower(node.type, narrowest)) ending.rounding = convert->rounding;
    if (keeps_values(node)) continue;

    const bool subtracts = is_function(node, {F::Subtract});
    double factor = is_function(node, {F::Negate}) || (subtracts && side == 1) ? -1 : 1;
    double addend = 0;
    if (is_function(node, {F::Add, F::Subtract})) {
      const int weight = subtracts && side == 0 ? -1 : 1;
      const int outward = sign * ending.scale * factor < 0 ? -1 : 1;
      addend = weight * other_value(site, node.operands[1 - side], outward * weight, line, ending).value_or(kNaN);
    } else if (is_function(node, {F::Multiply, F::Divide})) {
      const double other = other_value(site, node.operands[1 - side], 1, line, ending).value_or(kNaN);
      factor = is_function(node, {F::Multiply}) ? other : side == 0 ? 1 / other : kNaN;
    }
    ending.scale *= factor;
    ending.offset = ending.offset * factor + addend;
  }
  return std::isnormal(ending.scale) && std::isfinite(ending.offset) ? ending : Ending{};
}

// In magnitudes, the subject falls short of its ideal. So it should lie just below a tie, or toward zero a whole value.
double land(std::vector<Term>& terms, const SumTask& task, const Ending& ending) {
  const double scale = std::abs(ending.scale);
  const double offset = ending.offset * task.source.sign * (ending.scale < 0 ? -1 : 1);
  const Rounding rounding = ending.rounding.value_or(Rounding{Scalar::F64});
  const bool truncates = rounding.mode == Rounding::Mode::TowardZero;
  const auto error_of = [&](const Total& total) {
    const double result = round_unbounded(total.computed * scale + offset, rounding.type,
                                          truncates ? Direction::TowardZero : Direction::Nearest);
    return std::abs(total.ideal * scale + offset - result);
  };
  Total total = total_of(terms, task);
  double worst = error_of(total);
  if (!ending.rounding || !std::isfinite(worst)) return worst;

  const double size = total.computed * scale + offset;
  const double spacing = power_of_two(spacing_exponent(rounding.type, size));
  const double below = std::floor(size / spacing - (truncates ? 0 : 0.5)) * spacing + (truncates ? 0 : spacing / 2);
  // At the start of a binade, the edge above is that of a larger spacing, if the terms can rise to it.
  const bool is_at_start = exponent_of(below - spacing / 4) < exponent_of(size);
  const std::vector<double> edges =
      is_at_start ? std::vector{below + spacing, below + (truncates ? 0 : spacing / 4)} : std::vector{below};
  const std::vector<Term> unmoved = terms;
  const Total at_first = total;
  for (const double edge : edges) {
    std::vector<Term> moved = unmoved;
    total = at_first;
    double margin = std::abs(edge) * 0x1p-22;
    for (int landing = 0; landing < kLandings; ++landing, margin *= 8) {
      shift(moved, task.source, (edge - margin - offset) / scale - total.computed, margin / scale);
      total = total_of(moved, task);
      if (error_of(total) > worst) std::tie(worst, terms) = std::pair(error_of(total), moved);
      const double gap = edge - (total.computed * scale + offset);
      if (gap > 0 && gap < spacing / 1024) return worst;
    }
  }
  return worst;
}

}  // namespace tpcheck::witness
