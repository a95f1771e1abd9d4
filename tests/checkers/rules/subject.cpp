#include "tests/checkers/rules/subject.h"

#include <fmt/core.h>

#include "checkers/rules/block_leaf.h"
#include "program/block_values.h"
#include "program/parser.h"
#include "reference/evaluate.h"
#include "reference/walk.h"
#include "tests/checkers/rules/breach.h"

namespace tpcheck::test {
namespace {

// Draws the elements of one tensor, all in one manner.
class Drawer {
 public:
  Drawer(Range range, Scalar type, Random& random)
      : declared_(range),
        range_{std::max(range.lo, format_of(type).lowest), std::min(range.hi, format_of(type).highest)},
        type_(type),
        random_(random),
        manner_(static_cast<Manner>(random.below(static_cast<int>(Manner::Count)))),
        centre_(random.below(2) == 0 ? uniform() : of_any_size()),
        spread_(std::exp2(-20 * random.uniform())) {}

  double next(int64_t index) {
    const double value = draw(index);
    const bool is_end = value == declared_.lo || value == declared_.hi;
    return is_end ? value : std::clamp(round_to(value, type_, Direction::Nearest, true), range_.lo, range_.hi);
  }

 private:
  enum class Manner { Uniform, AnySize, Ends, Equal, NearlyEqual, Rising, Sparse, Spike, Small, Count };

  double uniform() { return std::lerp(range_.lo, range_.hi, random_.uniform()); }
  double of_any_size() { return uniform() * std::exp2(-(random_.below(2) == 0 ? 12 : 160) * random_.uniform()); }

  double draw(int64_t index) {
    switch (manner_) {
      case Manner::AnySize: return of_any_size();
      case Manner::Ends: return std::array{declared_.lo, declared_.hi, 0.0, uniform()}[random_.below(4)];
      case Manner::Equal: return centre_;
      case Manner::NearlyEqual: return centre_ * (1 + spread_ * random_.normal());
      case Manner::Rising: return centre_ + std::abs(centre_) * spread_ * static_cast<double>(index);
      case Manner::Sparse: return random_.below(8) == 0 ? uniform() : 0;
      case Manner::Spike: return index == 0 ? range_.hi : range_.hi * spread_ * 0x1p-8;
      case Manner::Small: return static_cast<double>(random_.below(9) - 4) / 2;
      case Manner::Uniform:
      case Manner::Count: break;
    }
    return uniform();
  }

  Range declared_;
  Range range_;
  Scalar type_;
  Random& random_;
  Manner manner_;
  double centre_;
  double spread_;
};

Grid<Enclosure> grid_of(const Values& values, const Shape& shape) {
  return reference::enclose(Tensor::rounded(Scalar::F64, shape, values));
}

}  // namespace

Subject::Subject(const std::string& text, Kernels kernels)
    : program_(parse_program(text, "test.tp")),
      plan_(program_, kernels),
      proof_(bounds(Use::Proof, constant_part(program_, program_.largest_sizes()))) {}

Enclosure Subject::proved_range() const { return hull_of(proof_.at(output()).computed.cells()); }

double Subject::proved_error() const { return hull_of(proof_.at(output()).drift.cells()).absolute.value; }

Bound Subject::leaf_bound(Use use, int tensor, const Case& input, const Scope& scope) const {
  const TensorDecl& declaration = program_.tensors[tensor];
  if (use == Use::Proof && declaration.varies()) {
    const Scalar type = declaration.type.type;
    const Range range = value_range(declaration, scope.box);
    const Enclosure reals = between(std::max(range.lo, format_of(type).lowest),
                                    std::min(range.hi, format_of(type).highest), spacing_exponent(type, 0));
    const Enclosure values = hull(reals, hull(point(range.lo), point(range.hi)));
    const Bound bound =
        rules::leaf_bound(Grid<Enclosure>::uniform(scope.extents(declaration.shape), values), std::nullopt);
    return declaration.blocks ? rules::with_any_blocks(declaration, bound, plan_) : bound;
  }
  const Tensor& stored = input.values.at(tensor);
  const Grid<Enclosure> values = reference::enclose(stored);
  const Bound bound = use == Use::Case
                          ? Bound{values}
                          : rules::leaf_bound(use == Use::ProofOfHull ? collapsed(values) : values, std::nullopt);
  return stored.encoded() ? rules::with_stored_blocks(stored, bound, plan_) : bound;
}

std::map<NodeId, Bound> Subject::bounds(Use use, const Case& input) const {
  Scope scope = {box_of(input.sizes)};
  for (size_t dim = 0; use == Use::Proof && dim < scope.box.size(); ++dim)
    scope.box[dim].lo = program_.dims[dim].size(0);
  const rules::Purpose purpose = use == Use::Case ? rules::Purpose::Case : rules::Purpose::Proof;
  std::map<NodeId, Bound> all;
  for (const NodeId id : schedule(program_, {output()})) {
    const auto* leaf = std::get_if<op::Leaf>(&program_.nodes[id].operation);
    all[id] = leaf ? leaf_bound(use, leaf->tensor, input, scope) : rules::apply(plan_, id, all, scope, purpose);
  }
  return all;
}

Case Subject::random_case(uint64_t seed) const {
  Random random(seed, "case");
  Sizes sizes;
  for (const Dim& dim : program_.dims) sizes.push_back(dim.size(random.below(dim.count())));
  Case input = constant_part(program_, sizes);
  for (int index = 0; index < std::ssize(program_.tensors); ++index) {
    const TensorDecl& tensor = program_.tensors[index];
    if (!tensor.varies()) continue;
    const Shape shape = shape_at(tensor.shape, sizes);
    const Range range = value_range(tensor, box_of(sizes));
    Drawer drawer(range, tensor.type.type, random);
    Values values(element_count(shape));
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = drawer.next(i);
    input.values[index] = Tensor::rounded(tensor.type.type, shape, values);
    if (!tensor.blocks) continue;
    input.values[index] = random.below(3) == 0 ? drawn_blocks(tensor, shape, range, random.bits())
                                               : blocks_near(input.values[index], tensor, range);
  }
  return input;
}

Case Subject::case_of(const std::vector<Values>& inputs) const {
  Case input = {program_.largest_sizes()};
  for (int index = 0; index < std::ssize(inputs); ++index) {
    const TensorDecl& tensor = program_.tensors[index];
    const Shape shape = shape_at(tensor.shape, input.sizes);
    Values values = inputs[index];
    values.resize(element_count(shape), inputs[index].back());
    input.values[index] = Tensor::rounded(tensor.type.type, shape, values);
  }
  return input;
}

std::vector<Enclosure> Subject::allowed(const Case& input) const {
  const Grid<Enclosure> grid = bounds(Use::Case, input).at(output()).computed;
  return {grid.cells().begin(), grid.cells().end()};
}

bool Subject::allows(const Case& input, const Values& output) const {
  const std::vector<Enclosure> cells = allowed(input);
  TPCHECK_ASSERT(cells.size() == output.size());
  return std::equal(cells.begin(), cells.end(), output.begin(),
                    [](const Enclosure& cell, double value) { return holds_value(cell, point(value)); });
}

Values Subject::emulated(const Case& input, uint64_t kernel) const {
  return emulate(program_, input, !plan_.any_kernel(), kernel)[output()];
}

double Subject::greatest_error(const Case& input, int kernels) const {
  const Grid<Enclosure> ideals = reference::evaluate(program_, input, {output()}).at(output());
  double greatest = 0;
  for (int kernel = 0; kernel < kernels; ++kernel) {
    const Values values = emulated(input, kernel);
    for (int64_t i = 0; i < ideals.size(); ++i)
      greatest = std::max(greatest, certain_error(point(values[i]), ideals[i]));
  }
  return greatest;
}

std::string Subject::breach(const Case& input, uint64_t kernel) const {
  return breach_of(input, emulate(program_, input, !plan_.any_kernel(), kernel));
}

std::string Subject::breach(const Case& input, const Values& output) const {
  std::vector<Values> values(program_.nodes.size());
  values[this->output()] = output;
  return breach_of(input, values);
}

std::string Subject::breach_of(const Case& input, const std::vector<Values>& values) const {
  const std::vector<NodeId> nodes = schedule(program_, {output()});
  const std::map<NodeId, Grid<Enclosure>> ideals = reference::evaluate(program_, input, nodes);
  for (const Use use : {Use::Case, Use::ProofOfCase, Use::ProofOfHull, Use::Proof}) {
    const std::map<NodeId, Bound> all = use == Use::Proof ? proof_ : bounds(use, input);
    for (const NodeId id : nodes) {
      if (values[id].empty()) continue;
      const auto breach = first_breach(all.at(id), grid_of(values[id], ideals.at(id).shape()), ideals.at(id));
      if (!breach) continue;
      const Node& node = program_.nodes[id];
      const Values& first = values[node.operands.empty() ? id : node.operands[0]];
      return fmt::format("in use {}, element {} of `{}` (node {}, first operand near {:.17g}) {}",
                         static_cast<int>(use), breach->element, name_of(node.operation), id,
                         first.empty() ? kNaN : first[breach->element % first.size()], breach->text);
    }
  }
  return "";
}

bool Subject::is_telling(const Case& input) const {
  return hull_of(bounds(Use::ProofOfCase, input).at(output()).drift.cells()).absolute.bounded();
}

}  // namespace tpcheck::test
