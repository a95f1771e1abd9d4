// A dot product errs by the sum of a'b' - ab, for the computed factors a' and b'. That is linear in each side, so each
// side in turn takes the values that make it largest, block by block.
#include "checkers/witness/constructions.h"
#include "checkers/witness/worst/last_rounding.h"
#include "checkers/witness/worst/quantizer_factors.h"

namespace tpcheck::witness {
namespace {

constexpr double kMostLineSamples = 0x1p20;  // Of a constant operand, in choosing its line, for a unit of effort.

// One operand of a dot product, as lines along the axis that is summed.
struct QuantizedOperand {
  Feed feed;
  View view;  // From a line and a place in it.

  int64_t lines() const { return element_count(view.shape) / length(); }
  int64_t length() const { return view.shape.back(); }
  std::vector<int64_t> line(int64_t number) const {
    std::vector<int64_t> indices(length());
    for (int64_t k = 0; k < length(); ++k) indices[k] = view.source(number * length() + k);
    return indices;
  }
};

struct Product {
  std::array<QuantizedOperand, 2> operands;
  bool shares_lines = false;  // Line i of one operand meets only line i of the other.
  double factor = 1;          // On the sum.
};

std::optional<QuantizedOperand> quantized_operand_of(const Site& site, NodeId node, const Shape& shape, int axis) {
  std::optional<Feed> feed = feed_of(site, node);
  if (!feed) return std::nullopt;
  View view = View::broadcasting(site.shape_of(node), shape);
  for (Shape* each : {&view.shape, &view.strides})
    std::rotate(each->begin() + axis, each->begin() + axis + 1, each->end());
  return QuantizedOperand{std::move(*feed), view};
}

// Whether something between the node and its tensors has codes and scales, or was rounded as it was loaded.
bool may_be_coded(const Site& site, NodeId id, int depth = 0) {
  constexpr int kDeepest = 8;
  const Node& node = site.program().nodes[id];
  if (const auto* leaf = std::get_if<op::Leaf>(&node.operation))
    return site.program().tensors[leaf->tensor].blocks || site.constants.ideals.contains(leaf->tensor);
  if (std::holds_alternative<op::Quantize>(node.operation)) return true;
  const auto of_operand = [&](NodeId operand) { return may_be_coded(site, operand, depth + 1); };
  return depth < kDeepest && !std::holds_alternative<op::Matmul>(node.operation) &&
         std::ranges::any_of(node.operands, of_operand);
}

// A matmul, or a sum or mean of a product.
std::optional<Product> product_at(const Site& site) {
  using Kind = op::Reduce::Kind;
  const auto* reduce = std::get_if<op::Reduce>(&site.node().operation);
  const bool adds = reduce && (reduce->kind == Kind::Sum || reduce->kind == Kind::Mean);
  const Node& node = adds ? site.program().nodes[site.node().operands[0]] : site.node();
  if (adds ? !is_function(node, {op::Function::Multiply}) : !std::holds_alternative<op::Matmul>(node.operation))
    return std::nullopt;
  if (!may_be_coded(site, node.operands[0]) && !may_be_coded(site, node.operands[1])) return std::nullopt;
  Product product = {.shares_lines = adds};
  for (const int side : {0, 1}) {
    const Shape shape = site.shape_of(adds ? site.node().operands[0] : node.operands[side]);
    std::optional<QuantizedOperand> operand = quantized_operand_of(
        site, node.operands[side], shape, adds ? reduce->axis : static_cast<int>(shape.size()) - 1 - side);
    if (!operand) return std::nullopt;
    product.operands[side] = std::move(*operand);
  }
  if (adds && reduce->kind == Kind::Mean) product.factor = 1 / static_cast<double>(product.operands[0].length());
  if (!site.program().tensors[product.operands[0].feed.tensor].varies())
    std::swap(product.operands[0], product.operands[1]);
  return product;
}

// The line of a constant that promises the most, from a sample of its elements, against a side of this reach.
int64_t heaviest_line(const Site& site, const QuantizedOperand& operand, const FixedSide& factor, Reach reach) {
  reach.error += reach.size * (LastRounding(site).unit() + kHalfUlp);
  constexpr int64_t kFewestSamples = 64;
  const auto samples = std::max(static_cast<int64_t>(kMostLineSamples * site.effort), kFewestSamples);
  const int64_t lines = std::min(operand.lines(), samples / std::min(operand.length(), kFewestSamples));
  const int64_t stride = (operand.length() * lines / samples) | 1;
  std::pair<double, int64_t> best = {0, 0};
  for (int64_t line = 0; line < lines; ++line) {
    double total = 0;
    for (int64_t k = 0; k < operand.length(); k += stride) {
      const Pick pick = factor.at(operand.view.source(line * operand.length() + k));
      total += std::abs(pick.computed - pick.ideal) * reach.size + std::abs(pick.computed) * reach.error;
    }
    if (total > best.first) best = {total, line};
  }
  return best.second;
}

// Chooses the line of `first`, and that of `second` unless it is `given`.
class DotSearch {
 public:
  DotSearch(const Site& site, const Product& product, FreeSide first, std::optional<FreeSide> second, Line given)
      : last_(site),
        factor_(product.factor),
        first_(std::move(first)),
        second_(std::move(second)),
        given_(std::move(given)) {
    for (const QuantizedOperand& operand : product.operands) {
      for (const Stage& stage : operand.feed.stages)
        margin_ = stage.encoding == Encoding(BlockFormat::Q8_1) ? 0.2 : margin_;
    }
    tunes_second_ = second_ && site.program().tensors[product.operands[0].feed.tensor].blocks;
  }

  Constructions run() {
    const double unit = last_.unit();
    for (const double sign : {1, -1}) {
      for (const double size : last_.exists() ? std::vector{unit, -unit} : std::vector{0.0}) {
        for (const double start : second_ ? std::vector{1.0, -1.0} : std::vector{0.0}) attempt({sign, size}, start);
      }
    }
    if (!(error_ > 0)) return {};
    Construction construction = {"quantized values that all err the same way"};
    first_.write(best_[0], construction);
    if (second_) second_->write(best_[1], construction);
    return {construction};
  }

 private:
  // The second side starts at one end of its range.
  void attempt(DotAim aim, double start) {
    std::array<Line, 2> lines = {Line{}, second_ ? second_->reply(given_, {0, start}) : given_};
    lines[0] = first_.reply(lines[1], aim);
    if (second_) {
      lines[1] = second_->reply(lines[0], aim);
      lines[0] = first_.reply(lines[1], aim);
    }
    const bool is_known = first_.is_direct() && (!second_ || second_->is_direct());
    if (last_.exists() && is_known) tune(lines, aim.error);
    const Dot dot = dot_of(lines[0], lines[1]);
    const double value = dot.computed * factor_;
    const double error = std::abs((is_known ? last_.result(value) : value) - dot.ideal * factor_);
    if (!(error > error_) || !std::isfinite(error)) return;
    error_ = error;
    best_ = std::move(lines);
  }

  void tune(std::array<Line, 2>& lines, double sign) const {
    const double value = dot_of(lines[0], lines[1]).computed * factor_;
    if (!std::isfinite(value)) return;
    const LastRounding::Target target = last_.target_near(value, sign, margin_);
    const int side = tunes_second_ ? 1 : 0;
    (tunes_second_ ? *second_ : first_)
        .nudge(lines[side], lines[1 - side], (target.value - value) / factor_, target.spacing / 64 / factor_,
               {sign, 0});
  }

  LastRounding last_;
  double factor_;
  FreeSide first_;
  std::optional<FreeSide> second_;
  Line given_;
  // From the last rounding's tie. It leaves room for the errors of the sum, and for those of Q8_1's stored sums.
  double margin_ = 0.05;
  bool tunes_second_ = false;
  double error_ = 0;
  std::array<Line, 2> best_;
};

Constructions of_product(const Site& site, const Product& product) {
  const auto& [a, b] = product.operands;
  std::optional<FreeSide> first = FreeSide::of(site, a.feed, a.line(0));
  if (!first) return {};
  if (std::optional<FreeSide> second = FreeSide::of(site, b.feed, b.line(0)))
    return DotSearch(site, product, std::move(*first), std::move(second), Line::constant(a.length(), 1)).run();
  const std::optional<FixedSide> fixed = FixedSide::of(site, b.feed);
  if (!fixed) return {};
  const int64_t line = heaviest_line(site, b, *fixed, first->reach());
  if (product.shares_lines) first = FreeSide::of(site, a.feed, a.line(line));
  if (!first) return {};
  return DotSearch(site, product, std::move(*first), std::nullopt, fixed->line(b.line(line))).run();
}

// Whether the site's values reach the subject in any other way than as a factor that `of_product` chooses.
bool has_other_readers(const Site& site) {
  const std::vector<Node>& nodes = site.program().nodes;
  std::vector<bool> is_view(nodes.size());
  is_view[site.id] = true;
  for (NodeId id = site.id + 1; id < std::ssize(nodes); ++id) {
    if (std::ranges::none_of(nodes[id].operands, [&](NodeId operand) { return is_view[operand]; })) continue;
    const Operation& operation = nodes[id].operation;
    is_view[id] = std::holds_alternative<op::Transpose>(operation) || std::holds_alternative<op::Reshape>(operation) ||
                  std::holds_alternative<op::Convert>(operation);
    const auto has_feed = [&](NodeId operand) { return feed_of(site, operand).has_value(); };
    if (!is_view[id] &&
        !(std::holds_alternative<op::Matmul>(operation) && std::ranges::all_of(nodes[id].operands, has_feed)))
      return true;
  }
  return is_view[site.program().tensors[site.subject].node];
}

// Every value of a quantizer's rows errs upward, or downward.
Constructions of_rows(const Site& site) {
  const Shape shape = site.shape_of(site.id);
  if (shape.empty() || !has_other_readers(site)) return {};
  const std::optional<QuantizedOperand> rows =
      quantized_operand_of(site, site.id, shape, static_cast<int>(shape.size()) - 1);
  const std::optional<FreeSide> factor = rows ? FreeSide::of(site, rows->feed, rows->line(0)) : std::nullopt;
  if (!factor) return {};
  Constructions constructions;
  for (const double sign : {1, -1}) {
    constructions.push_back({"values at a quantizer's ties"});
    factor->write(factor->reply(Line::constant(rows->length(), 1), {sign, 0}), constructions.back());
  }
  return constructions;
}

}  // namespace

Constructions of_quantizer(const Site& site) {
  if (std::holds_alternative<op::Quantize>(site.node().operation)) return of_rows(site);
  const std::optional<Product> product = product_at(site);
  return product ? of_product(site, *product) : Constructions();
}

}  // namespace tpcheck::witness
