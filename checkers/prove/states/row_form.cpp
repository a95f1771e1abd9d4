#include "checkers/prove/states/row_form.h"

#include "checkers/prove/states/spellings.h"
#include "reference/evaluate.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

using F = op::Function;

constexpr int kSummed = -2;  // The index of a dot product.
constexpr size_t kMostTerms = 64;
constexpr size_t kMostAtoms = 32;
constexpr int kDeepest = 200;

// A product of atoms, and of the sum over kSummed of the product of some more.
struct Term {
  Monomial plain;
  Monomial dotted;

  auto operator<=>(const Term&) const = default;  // NOLINT(modernize-use-nullptr): its 0 is no pointer.
};
using Polynomial = std::map<Term, Enclosure>;
using Expanded = std::optional<Polynomial>;

bool has_index(const Atom& atom, int index) { return std::ranges::count(atom.view, index) > 0; }

Monomial merged(const Monomial& a, const Monomial& b) {
  Monomial all;
  std::ranges::merge(a, b, std::back_inserter(all));
  return all;
}

// The atoms that have the index, and those that do not.
std::pair<Monomial, Monomial> parted(const Monomial& atoms, int index) {
  std::pair<Monomial, Monomial> parts;
  for (const Atom& atom : atoms) (has_index(atom, index) ? parts.first : parts.second).push_back(atom);
  return parts;
}

Monomial renamed(Monomial atoms, int from, int to) {
  for (Atom& atom : atoms) std::ranges::replace(atom.view, from, to);
  std::ranges::sort(atoms);
  return atoms;
}

void add_to(Polynomial& sum, const Term& term, const Enclosure& coefficient) {
  const auto [entry, is_new] = sum.emplace(term, coefficient);
  if (!is_new) entry->second = entry->second + coefficient;
  if (is_point(entry->second) && entry->second.lo == 0) sum.erase(entry);
}

Expanded plus(Expanded a, const Expanded& b, double sign) {
  if (!a || !b) return std::nullopt;
  for (const auto& [term, coefficient] : *b) add_to(*a, term, coefficient * point(sign));
  return a->size() <= kMostTerms ? a : std::nullopt;
}

Expanded times(const Expanded& a, const Expanded& b) {
  if (!a || !b) return std::nullopt;
  Polynomial product;
  for (const auto& [x, x_coefficient] : *a) {
    for (const auto& [y, y_coefficient] : *b) {
      if ((!x.dotted.empty() && !y.dotted.empty()) || x.plain.size() + y.plain.size() > kMostAtoms) return std::nullopt;
      add_to(product, {merged(x.plain, y.plain), merged(x.dotted, y.dotted)}, x_coefficient * y_coefficient);
    }
  }
  return product.size() <= kMostTerms ? Expanded(product) : std::nullopt;
}

Polynomial only(Atom atom) { return {{Term{{std::move(atom)}}, point(1)}}; }

// A sum against an identity matrix picks one term.
Expanded summed(const Expanded& terms, NodeId state) {
  if (!terms) return std::nullopt;
  Polynomial sum;
  for (const auto& [term, coefficient] : *terms) {
    auto [inner, outer] = parted(term.plain, kSummed);
    if (std::ranges::count(inner, state, &Atom::node) == 0 || !term.dotted.empty()) return std::nullopt;
    const auto identity = std::ranges::find(inner, Atom::Kind::Identity, &Atom::kind);
    if (identity == inner.end()) {
      add_to(sum, {outer, inner}, coefficient);
      continue;
    }
    const int other = identity->view[1];
    inner.erase(identity);
    add_to(sum, {merged(outer, renamed(inner, kSummed, other))}, coefficient);
  }
  return sum;
}

// Multiplies out what depends on the state, and the products that lead to it.
class Expansion {
 public:
  // Once the rows' axis is known, a factor such as 1 - beta that is the same all along a row is multiplied out too.
  Expansion(const Plan& plan, const TensorDecl& state, RowForm::Atoms atoms, std::optional<int> axis)
      : plan_(plan),
        nodes_(plan.program.nodes),
        start_(state.start),
        scope_{whole_box(plan.program)},
        depends_(dependents_of(plan.program, state.start)),
        sees_ideals_(atoms == RowForm::Atoms::Ideal),
        axis_(axis) {
    const std::vector<NodeId> order = schedule(plan.program, {state.node});
    if (sees_ideals_) firsts_ = first_spellings(plan.program, order);
    for (const NodeId id : order) {
      const Node& node = nodes_[id];
      const auto is_iota = [&](NodeId operand) {
        while (std::holds_alternative<op::Reshape>(nodes_[operand].operation)) operand = nodes_[operand].operands[0];
        return std::holds_alternative<op::Iota>(nodes_[operand].operation);
      };
      const auto holds_identity = [&](NodeId operand) { return identities_.contains(operand); };
      if (is_function(node, {F::Equal}) ? std::ranges::all_of(node.operands, is_iota)
                                        : std::ranges::any_of(node.operands, holds_identity) && is_algebraic(id))
        identities_.insert(id);
    }
  }

  Expanded of(NodeId id, const View& view) {
    const auto known = known_.find({id, view});
    if (known != known_.end()) return known->second;
    if (depth_ == kDeepest) return std::nullopt;
    ++depth_;
    const Expanded result = is_opened(id, view) ? opened(id, view) : closed(id, view, Atom::Kind::Value);
    --depth_;
    return known_[{id, view}] = result;
  }

  std::set<NodeId> inside;

 private:
  bool is_algebraic(NodeId id) const {
    const Node& node = nodes_[id];
    if (std::holds_alternative<op::Elementwise>(node.operation))
      return is_function(node, {F::Add, F::Subtract, F::Negate, F::Multiply, F::Divide, F::Where});
    return !node.operands.empty() && operand_view(plan_, scope_, id, 0, own_view(scope_, node));
  }

  // As in x / sqrt(sum(x * x)), which has a norm that its factors do not.
  bool has_related_operands(const Node& node) const {
    for (const NodeId x : node.operands) {
      const std::vector<bool> depends = dependents_of(plan_.program, before_rounding(plan_.program, x));
      if (std::ranges::count_if(node.operands, [&](NodeId operand) { return depends[operand]; }) > 1) return true;
    }
    return false;
  }

  bool is_complement_across_rows(const Node& node, const View& view) const {
    const auto is_along = [&](int index) { return index == axis_ || index == kSummed; };
    return axis_ && is_function(node, {F::Subtract}) && std::ranges::none_of(view, is_along) &&
           std::holds_alternative<op::Literal>(nodes_[node.operands[0]].operation);
  }

  bool is_opened(NodeId id, const View& view) const {
    const Node& node = nodes_[id];
    if (std::holds_alternative<op::Literal>(node.operation)) return true;
    if (node.operands.empty()) return false;
    if (depends_[id]) return true;
    if (is_rounding(node.operation)) return sees_ideals_ || identities_.contains(id);
    if (has_related_operands(node)) return false;
    if (is_complement_across_rows(node, view)) return true;
    return identities_.contains(id) || (is_algebraic(id) && !is_function(node, {F::Add, F::Subtract, F::Where}));
  }

  Expanded closed(NodeId id, const View& view, Atom::Kind kind) {
    if (kind != Atom::Kind::Value && depends_[id]) return std::nullopt;
    return only({kind, sees_ideals_ ? atoms_.emplace(firsts_.at(id), id).first->second : id, view});
  }

  Expanded opened(NodeId id, const View& view) {
    const Node& node = nodes_[id];
    inside.insert(id);
    if (const auto* literal = std::get_if<op::Literal>(&node.operation))
      return Polynomial{{Term(), reference::enclose<double>(literal->value)}};
    if (is_rounding(node.operation)) return of(node.operands[0], view);
    const auto view_of = [&](int operand) { return operand_view(plan_, scope_, id, operand, view); };
    if (!view_of(0)) return dot_product(id, view);
    const auto operand = [&](int index) { return of(node.operands[index], view_of(index).value()); };
    if (std::holds_alternative<op::Matmul>(node.operation)) return times(operand(0), operand(1));
    if (!std::holds_alternative<op::Elementwise>(node.operation)) return operand(0);
    if (is_function(node, {F::Negate})) return plus(Polynomial(), operand(0), -1);
    if (is_function(node, {F::Add})) return plus(operand(0), operand(1), 1);
    if (is_function(node, {F::Subtract})) return plus(operand(0), operand(1), -1);
    if (is_function(node, {F::Multiply})) return times(operand(0), operand(1));
    if (is_function(node, {F::Divide}))
      return times(operand(0), closed(node.operands[1], view_of(1).value(), Atom::Kind::Reciprocal));
    if (is_function(node, {F::Where}) && is_truth(node.operands[0]))
      return plus(times(operand(0), plus(operand(1), operand(2), -1)), operand(2), 1);
    return is_function(node, {F::Equal}) && identities_.contains(id) ? identity(operand(0), operand(1)) : std::nullopt;
  }

  // It and its ideal are 0 or 1. The ideal of a cast, a state or a load is the value before rounding, which may be any,
  // and a quantizer may move 1.
  bool is_truth(NodeId id) const {
    while (std::holds_alternative<op::Convert>(nodes_[id].operation) ||
           std::holds_alternative<op::Reshape>(nodes_[id].operation))
      id = nodes_[id].operands[0];
    const Node& node = nodes_[id];
    if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) {
      const TensorDecl& tensor = plan_.program.tensors[leaf->tensor];
      if (tensor.role == Role::State || tensor.loaded()) return false;
    }
    return node.type == Scalar::Bool &&
           (node.operands.empty() || std::holds_alternative<op::Elementwise>(node.operation)) &&
           !is_function(node, {F::Where, F::Min, F::Max});
  }

  // Of two iotas along different indices.
  Expanded identity(const Expanded& a, const Expanded& b) const {
    View indices;
    for (const Expanded& side : {a, b}) {
      if (!side) return std::nullopt;
      const Atom& atom = side->begin()->first.plain.front();
      if (!std::holds_alternative<op::Iota>(nodes_[atom.node].operation)) return std::nullopt;
      indices.push_back(atom.view[0]);
    }
    std::ranges::sort(indices);
    if (indices[0] != kSummed || indices[1] < 0) return std::nullopt;
    return only({Atom::Kind::Identity, -1, indices});
  }

  Expanded dot_product(NodeId id, const View& view) {
    const Node& node = nodes_[id];
    if (std::ranges::count(view, kSummed) > 0) return std::nullopt;
    // The operand, whose axes line up with the last of the node's, except for the one that is summed.
    const auto operand = [&](int index, int summed_from_end) {
      View own = own_view(scope_, nodes_[node.operands[index]]);
      for (int back = 1; back <= std::ssize(own); ++back) {
        int& label = own.end()[-back];
        if (label != kNoIndex) label = back == summed_from_end ? kSummed : view.end()[-back];
      }
      return of(node.operands[index], own);
    };
    if (std::holds_alternative<op::Matmul>(node.operation)) return summed(times(operand(0, 1), operand(1, 2)), start_);
    const auto* reduce = std::get_if<op::Reduce>(&node.operation);
    if (!reduce || reduce->kind != op::Reduce::Kind::Sum) return std::nullopt;
    return summed(operand(0, static_cast<int>(view.size()) - reduce->axis), start_);
  }

  const Plan& plan_;
  const std::vector<Node>& nodes_;
  NodeId start_;
  Scope scope_;
  std::vector<bool> depends_;
  bool sees_ideals_;
  std::optional<int> axis_;
  std::map<NodeId, NodeId> firsts_;
  std::map<NodeId, NodeId> atoms_;  // For each first spelling, the node that stands for all of them.
  std::set<NodeId> identities_;     // Polynomials in an identity matrix.
  std::map<std::pair<NodeId, View>, Expanded> known_;
  int depth_ = 0;
};

// The axis along which the state is summed, or failing that one along which a factor is normalised.
std::optional<int> axis_of(const Polynomial& next, const Program& program, NodeId start) {
  std::optional<int> axis;
  for (const auto& entry : next) {
    for (const Atom& atom : entry.first.dotted) {
      if (atom.node == start) return static_cast<int>(std::ranges::find(atom.view, kSummed) - atom.view.begin());
    }
    for (const Atom& atom : entry.first.plain) {
      if (atom.node >= 0 && std::holds_alternative<op::Normalize>(program.nodes[atom.node].operation) &&
          atom.view.back() >= 0)
        axis = atom.view.back();
    }
  }
  return axis;
}

// Removes `wanted` once.
bool take(Monomial& atoms, const Atom& wanted) {
  const auto found = std::ranges::find(atoms, wanted);
  if (found == atoms.end()) return false;
  atoms.erase(found);
  return true;
}

std::optional<RowForm> form_of(const Plan& plan, const TensorDecl& state, RowForm::Atoms atoms,
                               std::optional<int> known_axis) {
  const Program& program = plan.program;
  if (state.blocks || !is_float(state.type.type) || !dependents_of(program, state.start)[state.node])
    return std::nullopt;
  const View view = own_view({whole_box(program)}, program.nodes[state.start]);
  if (view != own_view({whole_box(program)}, program.nodes[state.node])) return std::nullopt;
  Expansion expansion(plan, state, atoms, known_axis);
  const Expanded next = expansion.of(state.node, view);
  const std::optional<int> axis = next ? axis_of(*next, program, state.start) : std::nullopt;
  if (!axis || view[*axis] == kNoIndex) return std::nullopt;

  RowForm form = {.axis = *axis, .inside = std::move(expansion.inside)};
  const Atom own = {Atom::Kind::Value, state.start, view};
  const Atom dotted = renamed({own}, *axis, kSummed).front();
  const auto is_foreign = [&](const Atom& atom) {
    return atom.node == state.start || atom.kind == Atom::Kind::Identity;
  };
  std::vector<RowForm::Extra> reading;
  std::vector<RowForm::Extra> writing;
  for (const auto& [term, coefficient] : *next) {
    auto [along, across] = parted(term.plain, *axis);
    Monomial read = term.dotted;
    const bool decays = read.empty() && take(along, own);
    if (!read.empty() && (!take(read, dotted) || !parted(read, *axis).first.empty())) return std::nullopt;
    if (std::ranges::any_of(merged(merged(along, across), read), is_foreign)) return std::nullopt;
    const Scale scale = {coefficient, across};
    if (!decays) {
      (term.dotted.empty() ? writing : reading).push_back({scale, renamed(read, kSummed, *axis), along});
      continue;
    }
    if (!form.decay.empty() && form.fade != along) return std::nullopt;
    form.fade = along;
    form.decay.push_back(scale);
  }
  for (const RowForm::Extra& term : reading) {
    const bool recalls =
        term.read == merged(form.fade, term.written) && (form.recall.empty() || form.key == term.written);
    if (recalls) form.key = term.written;
    recalls ? form.recall.push_back(term.scale) : form.strays.push_back(term);
  }
  for (const RowForm::Extra& term : writing)
    term.written == form.key ? form.write.push_back(term.scale) : form.rest.push_back(term);
  return form;
}

}  // namespace

// A kernel may find 1 - exp(x) without a value for exp(x), so only ideals have their complements multiplied out.
std::optional<RowForm> RowForm::of(const Plan& plan, const TensorDecl& state, Atoms atoms) {
  std::optional<RowForm> form = form_of(plan, state, atoms, std::nullopt);
  std::optional<RowForm> finer = form && atoms == Atoms::Ideal ? form_of(plan, state, atoms, form->axis) : std::nullopt;
  return finer ? std::move(finer) : std::move(form);
}

}  // namespace tpcheck
