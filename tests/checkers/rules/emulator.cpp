#include "tests/checkers/rules/emulator.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/checkers/rules/attention_emulator.h"
#include "tests/checkers/rules/quantizers.h"
#include "tests/checkers/rules/row_emulator.h"

namespace tpcheck::test {
namespace {

using F = op::Function;

class Emulator {
 public:
  Emulator(const Program& program, const Case& input, bool built_in, uint64_t seed)
      : program_(program), input_(input), built_in_(built_in), math_(program, built_in, seed) {}

  std::vector<Values> run() {
    for (const Node& node : program_.nodes) {
      values_.push_back(std::visit([&](const auto& operation) { return compute(operation, node); }, node.operation));
    }
    return std::move(values_);
  }

 private:
  Shape shape(const Node& node) const { return shape_at(node.shape, input_.sizes); }
  const Node& operand(const Node& node, int index) const { return program_.nodes[node.operands[index]]; }

  // The element of an operand at these coordinates, which may be those of a larger shape.
  double at(const Node& node, int index, const Shape& place) const {
    const Shape lengths = shape(operand(node, index));
    int64_t offset = 0;
    for (size_t axis = 0; axis < lengths.size(); ++axis) {
      offset = offset * lengths[axis] + place[place.size() - lengths.size() + axis] % lengths[axis];
    }
    return values_[node.operands[index]][offset];
  }

  // An operand of f32 arithmetic.
  double read(double x) { return math_.flush(math_.skips_rounding() ? x : round_to(x, Scalar::F32)); }

  template <class Function>
  Values each_element(const Node& node, const Function& function) {
    const Shape lengths = shape(node);
    Values result(element_count(lengths));
    for (int64_t i = 0; i < std::ssize(result); ++i) result[i] = function(coordinates(lengths, i));
    return result;
  }

  // `function` of each row of the first operand along `axis`.
  template <class Function>
  Values each_row(const Node& node, size_t axis, bool in_f32, const Function& function) {
    std::map<Shape, Values> rows;
    return each_element(node, [&](Shape place) {
      const int64_t index = std::exchange(place[axis], 0);
      Values& result = rows[place];
      if (!result.empty()) return result[index];
      Values row;
      for (; place[axis] < shape(operand(node, 0))[axis]; ++place[axis]) row.push_back(at(node, 0, place));
      result = function(in_f32 ? mapped(row, [&](double x) { return read(x); }) : row);
      return result[index];
    });
  }

  Values compute(const op::Leaf& leaf, const Node&) { return values_of(input_.values.at(leaf.tensor)); }

  Values compute(const op::Literal& literal, const Node& node) {
    const bool rounds = is_float(node.type) && !math_.skips_rounding();
    return {rounds ? round_to(literal.value.lo, Scalar::F32) : literal.value.lo};
  }

  Values compute(const op::DimValue& value, const Node&) { return {static_cast<double>(input_.sizes[value.dim])}; }

  Values compute(const op::Reshape&, const Node& node) { return values_[node.operands[0]]; }

  Values compute(const op::Transpose& transpose, const Node& node) {
    return each_element(node, [&](const Shape& place) {
      Shape source(place.size());
      for (size_t axis = 0; axis < place.size(); ++axis) source[transpose.axes[axis]] = place[axis];
      return at(node, 0, source);
    });
  }

  Values compute(const op::Iota&, const Node& node) {
    return each_element(node, [](const Shape& place) { return static_cast<double>(place[0]); });
  }

  Values compute(const op::Slice& slice, const Node& node) {
    return each_element(node, [&](Shape place) {
      place[slice.axis] = slice.start.integer(input_.sizes) + place[slice.axis] * slice.step;
      return at(node, 0, place);
    });
  }

  Values compute(const op::Repeat& repeat, const Node& node) {
    return each_element(node, [&](Shape place) {
      place[repeat.axis] /= repeat.count.integer(input_.sizes);
      return at(node, 0, place);
    });
  }

  Values compute(const op::Concat& concat, const Node& node) {
    return each_element(node, [&](Shape place) {
      const auto length = [&](int part) { return shape(operand(node, part))[concat.axis]; };
      int part = 0;
      for (; place[concat.axis] >= length(part); ++part) place[concat.axis] -= length(part);
      return at(node, part, place);
    });
  }

  // For a vector of indices that are in range and not negative.
  Values compute(const op::Gather& gather, const Node& node) {
    return each_element(node, [&](Shape place) {
      place[gather.axis] = static_cast<int64_t>(at(node, 1, {place[gather.axis]}));
      return at(node, 0, place);
    });
  }

  Values compute(const op::Quantize& quantize, const Node& node) {
    const Values& values = values_[node.operands[0]];
    if (quantize.use == op::Quantize::Use::Permitted && math_.skips_rounding()) return values;
    return emulate_quantizer(quantize.encoding, shape(node), mapped(values, [&](double x) { return read(x); }), math_);
  }

  // Row `row` of the matrix of an operand of attention that serves `place`.
  Values head_row(const Node& node, int index, Shape place, int64_t row) {
    const Shape lengths = shape(operand(node, index));
    const size_t rank = place.size();
    if (rank > 2) place[rank - 3] /= shape(node)[rank - 3] / lengths[rank - 3];
    place[rank - 2] = row;
    Values values;
    for (place.back() = 0; place.back() < lengths.back(); ++place.back())
      values.push_back(read(at(node, index, place)));
    return values;
  }

  Values compute(const op::Attention& attention, const Node& node) {
    const Shape lengths = shape(node);
    const int64_t keys = shape(operand(node, 1)).rbegin()[1];
    Values result;
    while (std::ssize(result) < element_count(lengths)) {
      const Shape place = coordinates(lengths, std::ssize(result));
      const int64_t query = place.rbegin()[1];
      AttentionRow row = {head_row(node, 0, place, query),
                          {},
                          {},
                          {},
                          read(at(node, 3, {})),
                          operand(node, 0).type,
                          operand(node, 1).type,
                          operand(node, 2).type};
      const Values mask = node.operands.size() > 4 ? head_row(node, 4, place, query) : Values{0};
      const bool is_bool = node.operands.size() > 4 && operand(node, 4).type == Scalar::Bool;
      for (int64_t key = 0; key < keys; ++key) {
        const double entry = mask[key % mask.size()];
        const bool is_hidden =
            (is_bool && entry == 0) || (attention.causal && keys - key < lengths.rbegin()[1] - query);
        row.biases.push_back(is_hidden ? -kInfinity : is_bool ? 0 : entry);
        row.keys.push_back(head_row(node, 1, place, key));
        row.values.push_back(head_row(node, 2, place, key));
      }
      const Values outputs = emulate_attention(math_, built_in_, attention, row);
      result.insert(result.end(), outputs.begin(), outputs.end());
    }
    return result;
  }

  Values compute(const op::Rope& rope, const Node& node) {
    int64_t first = 0;
    return each_row(node, node.shape.size() - 1, true, [&](const Values& row) {
      const Shape place = coordinates(shape(node), std::exchange(first, first + std::ssize(row)));
      return emulate_rope(math_, built_in_, rope, row, read(at(node, 1, place)));
    });
  }

  Values compute(const op::TopK& top, const Node& node) {
    return each_row(node, node.shape.size() - 1, is_float(operand(node, 0).type), [&](const Values& row) {
      Values order(row.size());
      std::iota(order.begin(), order.end(), 0);
      const auto value = [&](double index) { return row[static_cast<size_t>(index)]; };
      const auto key = [&](double index) { return std::fmax(value(index), -kInfinity); };
      std::stable_sort(order.begin(), order.end(), [&](double a, double b) { return key(a) > key(b); });
      return top.indices ? order : mapped(order, value);
    });
  }

  Values compute(const op::Convert& convert, const Node& node) {
    const Node& source = operand(node, 0);
    const auto* normalize = std::get_if<op::Normalize>(&source.operation);
    if (normalize && normalize->kind == op::Normalize::Kind::Softmax && !convert.stored && is_float(node.type) &&
        node.type != Scalar::F64 && math_.chooses()) {
      return normalized(*normalize, source, convert.rounding);
    }
    const bool wraps = !is_float(source.type) && !is_float(node.type) && node.type != Scalar::Bool;
    const bool through_f32 = is_float(node.type) && format_of(node.type).precision < 24 && math_.chooses();
    return mapped(values_[node.operands[0]], [&](double x) {
      if (wraps && !convert.rounding.saturate) return wrap(static_cast<int64_t>(x), node.type);
      if (!convert.stored && is_float(node.type) && math_.skips_rounding()) return x;
      return math_.round(through_f32 ? round_to(x, Scalar::F32) : x, convert.rounding);
    });
  }

  double integer_result(F function, int64_t x, int64_t y) {
    const int64_t quotient = y == 0 ? 0 : x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
    switch (function) {
      case F::Negate: return wrap(-x, Scalar::I32);
      case F::Abs: return wrap(std::abs(x), Scalar::I32);
      case F::Add: return wrap(x + y, Scalar::I32);
      case F::Subtract: return wrap(x - y, Scalar::I32);
      case F::Multiply: return wrap(x * y, Scalar::I32);
      case F::FloorDivide: return wrap(quotient, Scalar::I32);
      case F::Modulo: return wrap(x - quotient * y, Scalar::I32);
      default: return math_.apply(function, static_cast<double>(x), static_cast<double>(y));
    }
  }

  Values compute(const op::Elementwise& elementwise, const Node& node) {
    const F function = elementwise.function;
    if (may_start_from_bias(function, node) && math_.chooses()) return with_bias_first(node);
    const int last = static_cast<int>(node.operands.size()) - 1;
    const bool has_constant_base =
        function == F::Power && std::holds_alternative<op::Literal>(operand(node, 0).operation);
    const bool on_integers =
        !is_float(node.type) && !is_float(operand(node, 0).type) && !is_float(operand(node, last).type);
    return each_element(node, [&](const Shape& place) {
      const double x = at(node, 0, place);
      const double y = at(node, last, place);
      if (function == F::Where) return math_.flush(x) != 0 ? at(node, 1, place) : y;
      if (on_integers) return integer_result(function, static_cast<int64_t>(x), static_cast<int64_t>(y));
      const double first = read(x);
      if (has_constant_base && first > 0 && std::isfinite(y) && math_.approximates_in_half())
        return math_.coarse_exp2(y * std::log2(first));
      return math_.apply(function, first, node.operands[0] == node.operands[last] ? first : read(y));
    });
  }

  // The order in which a built-in kernel adds the floats of a Reduce or a Matmul, where it has one.
  std::optional<SumOrder> order_of(const Node& node, const op::Accumulation& accumulation) const {
    if (!built_in_ || !is_float(accumulation.acc.type)) return std::nullopt;
    const auto orders =
        cuda::sum_orders(program_, static_cast<NodeId>(&node - program_.nodes.data()), box_of(input_.sizes));
    return orders.empty() ? std::nullopt : std::optional(orders.front());
  }

  // A built-in kernel reads its operands from memory.
  Values as_stored(const Values& values, const Node& source) const {
    return is_float(source.type) ? mapped(values, [&](double x) { return round_to(x, source.type); }) : values;
  }

  Values reduced_in_order(const op::Reduce& reduce, SumOrder order, const Values& row) {
    const Values ones(row.size(), 1);
    Values sums;
    const bool scans = reduce.kind == op::Reduce::Kind::CumulativeSum;
    for (order.length = scans ? 1 : order.length; order.length <= std::ssize(row); ++order.length)
      sums.push_back(math_.sum_in_order(order, row, ones, reduce.accumulation.acc));
    if (reduce.kind == op::Reduce::Kind::Mean) sums[0] = math_.divide(sums[0], static_cast<double>(row.size()));
    return sums;
  }

  Values compute(const op::Reduce& reduce, const Node& node) {
    using enum op::Reduce::Kind;
    const bool only_adds = reduce.kind == Sum || reduce.kind == Mean || reduce.kind == CumulativeSum;
    if (const auto order = only_adds ? order_of(node, reduce.accumulation) : std::nullopt) {
      const auto of_row = [&](const Values& row) {
        return reduced_in_order(reduce, *order, as_stored(row, operand(node, 0)));
      };
      return each_row(node, reduce.axis, false, of_row);
    }
    const bool in_f32 = is_float(node.type) && reduce.accumulation.acc.type != Scalar::F64;
    const auto of_row = [&](const Values& row) {
      return emulate_reduction(math_, reduce.kind, reduce.accumulation, row);
    };
    return each_row(node, reduce.axis, in_f32, of_row);
  }

  Values normalized(const op::Normalize& normalize, const Node& node, const std::optional<Rounding>& early) {
    const auto of_row = [&](const Values& row) { return emulate_normalization(math_, normalize, row, early); };
    return each_row(node, node.shape.size() - 1, true, of_row);
  }

  Values compute(const op::Normalize& normalize, const Node& node) { return normalized(normalize, node, {}); }

  bool may_use_tensor_cores(const op::Accumulation& accumulation, const Node& node) const {
    const Scalar type = operand(node, 0).type;
    const auto is_stored = [&](int index) {
      return operand(node, index).type == type && std::holds_alternative<op::Leaf>(operand(node, index).operation);
    };
    const bool suits = accumulation.acc == Rounding{} || (type == Scalar::F16 && accumulation.acc == Rounding{type});
    return accumulation.order == op::Order::Any && suits && is_stored(0) && is_stored(1) &&
           (type == Scalar::F16 || type == Scalar::BF16 || type == Scalar::TF32);
  }

  // Of an operand of fp8 codes, or of those times one number.
  struct Codes {
    Scalar type;
    double scale = 1;
  };

  std::optional<Codes> codes_of(const Node& source) const {
    const auto is_fp8 = [](const Node& node) {
      return (node.type == Scalar::E4M3 || node.type == Scalar::E5M2) &&
             std::holds_alternative<op::Leaf>(node.operation);
    };
    if (is_fp8(source)) return Codes{source.type};
    const auto* elementwise = std::get_if<op::Elementwise>(&source.operation);
    if (!elementwise || elementwise->function != F::Multiply || !is_fp8(operand(source, 0)) ||
        !operand(source, 1).shape.empty())
      return std::nullopt;
    const double scale = values_[source.operands[1]][0];
    return std::abs(scale) > 1e-9 && std::abs(scale) < 1e9 ? std::optional(Codes{operand(source, 0).type, scale})
                                                           : std::nullopt;
  }

  // One element of a Matmul.
  double dot(const Node& node, const Shape& place, std::optional<double> start) {
    const op::Accumulation& accumulation = std::get<op::Matmul>(node.operation).accumulation;
    Values a;
    Values b;
    Shape in_a = place;
    Shape in_b = place;
    for (int64_t k = 0; k < shape(operand(node, 0)).back(); ++k) {
      in_a.back() = in_b[place.size() - 2] = k;
      a.push_back(at(node, 0, in_a));
      b.push_back(at(node, 1, in_b));
    }
    if (const auto order = order_of(node, accumulation))
      return math_.sum_in_order(*order, as_stored(a, operand(node, 0)), as_stored(b, operand(node, 1)),
                                accumulation.acc);
    const std::optional<Codes> of_a = codes_of(operand(node, 0));
    const std::optional<Codes> of_b = codes_of(operand(node, 1));
    if (accumulation.in_tensor_core && of_a && of_b && !built_in_) {
      const auto unscaled = [](const Values& values, const Codes& codes) {
        return mapped(values, [&](double x) { return round_to(x / codes.scale, codes.type); });
      };
      return math_.fp8_unit_sum(unscaled(a, *of_a), unscaled(b, *of_b), start.value_or(0), of_a->type, of_b->type,
                                accumulation.chunk, of_a->scale * of_b->scale);
    }
    if (may_use_tensor_cores(accumulation, node) && math_.coin()) {
      return math_.tensor_core_sum(a, b, start.value_or(0), operand(node, 0).type, accumulation.acc.type);
    }
    const bool in_f64 = accumulation.acc.type == Scalar::F64;
    const bool fuses =
        in_f64 ? operand(node, 0).type == Scalar::F64 || operand(node, 1).type == Scalar::F64 || !math_.chooses()
               : math_.coin();
    Values terms = start ? Values{*start} : Values{};
    for (size_t k = 0; k < a.size(); ++k) {
      const double product = in_f64 || !is_float(node.type) ? a[k] * b[k] : read(a[k]) * read(b[k]);
      terms.push_back(math_.product(fuses || !is_float(node.type) ? product : math_.f32(product), accumulation));
    }
    if (is_float(node.type))
      return math_.sum(terms, {accumulation.acc, accumulation.order, accumulation.partials}, false);
    return emulate_reduction(math_, op::Reduce::Kind::Sum, accumulation, terms)[0];
  }

  Values compute(const op::Matmul&, const Node& node) {
    return each_element(node, [&](const Shape& place) { return dot(node, place, std::nullopt); });
  }

  bool may_start_from_bias(F function, const Node& node) const {
    const auto* matmul = std::get_if<op::Matmul>(&operand(node, 0).operation);
    const auto reads_it = [&](const Node& reader) {
      return std::count(reader.operands.begin(), reader.operands.end(), node.operands[0]) > 0;
    };
    return (function == F::Add || function == F::Subtract) && matmul && is_float(operand(node, 0).type) &&
           matmul->accumulation.order == op::Order::Any && !matmul->accumulation.acc.saturate &&
           !matmul->accumulation.partials.value_or(Rounding{}).saturate && shape(node) == shape(operand(node, 0)) &&
           std::holds_alternative<op::Leaf>(operand(node, 1).operation) &&
           std::count_if(program_.nodes.begin(), program_.nodes.end(), reads_it) == 1;
  }

  Values with_bias_first(const Node& node) {
    const double sign = std::get<op::Elementwise>(node.operation).function == F::Add ? 1 : -1;
    values_[node.operands[0]].clear();
    return each_element(node,
                        [&](const Shape& place) { return dot(operand(node, 0), place, sign * at(node, 1, place)); });
  }

  const Program& program_;
  const Case& input_;
  bool built_in_;
  Arithmetic math_;
  std::vector<Values> values_;
};

}  // namespace

std::vector<Values> emulate(const Program& program, const Case& input, bool built_in, uint64_t seed) {
  return Emulator(program, input, built_in, seed).run();
}

}  // namespace tpcheck::test
