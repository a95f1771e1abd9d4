#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <vector>

#include "core/error.h"
#include "numeric/random.h"
#include "program/program.h"

// A plain interpreter of scalar programs, which shares nothing with the solver's encodings.
namespace tpcheck::test {

using Inputs = std::map<int, double>;

inline long double apply(op::Function function, long double a, long double b, long double c) {
  using F = op::Function;
  switch (function) {
    case F::Negate: return -a;
    case F::Abs: return std::abs(a);
    case F::Not: return a == 0;
    case F::Round: return std::nearbyint(a);
    case F::Floor: return std::floor(a);
    case F::Ceil: return std::ceil(a);
    case F::Sqrt: return std::sqrt(a);
    case F::Rsqrt: return 1 / std::sqrt(a);
    case F::Exp: return std::exp(a);
    case F::Log: return std::log(a);
    case F::Tanh: return std::tanh(a);
    case F::Sin: return std::sin(a);
    case F::Add: return a + b;
    case F::Subtract: return a - b;
    case F::Multiply: return a * b;
    case F::Divide: return a / b;
    case F::FloorDivide: return b == 0 ? -1 : std::floor(a / b);
    case F::Modulo: return b == 0 ? a : a - b * std::floor(a / b);
    case F::Power: return std::pow(a, b);
    case F::Min: return std::fmin(a, b);
    case F::Max: return std::fmax(a, b);
    case F::Less: return a < b;
    case F::LessEqual: return a <= b;
    case F::Equal: return a == b;
    case F::NotEqual: return a != b;
    case F::And: return a != 0 && b != 0;
    case F::Or: return a != 0 || b != 0;
    case F::Where: return a != 0 ? b : c;
    default: TPCHECK_UNREACHABLE();
  }
}

// The value of a leaf or a literal.
inline double given(const Node& node, const Inputs& inputs) {
  const auto* leaf = std::get_if<op::Leaf>(&node.operation);
  return leaf != nullptr ? inputs.at(leaf->tensor) : std::get<op::Literal>(node.operation).value.nearest;
}

// Of the last tensor, in long double; NaN where it is undefined.
inline long double ideal(const Program& program, const Inputs& inputs) {
  using F = op::Function;
  std::vector<long double> values;
  for (const Node& node : program.nodes) {
    const auto operand = [&](size_t i) { return values[node.operands[std::min(i, node.operands.size() - 1)]]; };
    const auto* elementwise = std::get_if<op::Elementwise>(&node.operation);
    if (elementwise == nullptr) {
      values.push_back(node.operands.empty() ? given(node, inputs) : operand(0));
      continue;
    }
    const F f = elementwise->function;
    const bool has_pole = f == F::Divide || f == F::FloorDivide || f == F::Modulo || f == F::Log || f == F::Rsqrt;
    const bool undefined =
        std::isnan(operand(0)) || (f != F::Where && std::isnan(operand(1))) || (has_pole && operand(1) == 0);
    values.push_back(undefined ? kNaN : apply(f, operand(0), operand(1), operand(2)));
  }
  return values[program.tensors.back().node];
}

// One of the evaluations that the plan permits. Seed 0 is what the built-in kernels do.
class Evaluation {
 public:
  Evaluation(const Program& program, uint64_t seed) : program_(program), values_(program.nodes.size()) {
    Random random(seed);
    for (size_t i = 0; i < values_.size(); ++i) liberties_.push_back(seed == 0 ? 0 : random.bits());
  }

  double operator()(const Inputs& inputs) {
    for (size_t id = 0; id < values_.size(); ++id) {
      const Node& node = program_.nodes[id];
      values_[id] =
          node.operands.empty() ? Held{given(node, inputs), !is_float(node.type)} : compute(node, liberties_[id]);
    }
    return read(program_.tensors.back().node, 0).value;
  }

 private:
  enum Liberty : uint8_t { kFuse = 1, kSkip = 2, kFlush = 4, kErr = 8, kErrDown = 16 };

  struct Held {
    double value = 0;
    bool is_integer = false;
  };

  static double wrapped(double value, Scalar type) {
    const double count = format_of(type).highest - format_of(type).lowest + 1;
    return value - count * std::floor((value - format_of(type).lowest) / count);
  }

  Held read(NodeId id, uint64_t liberty) const {
    const Node& node = program_.nodes[id];
    const auto* convert = std::get_if<op::Convert>(&node.operation);
    if (convert != nullptr && !convert->stored && (liberty & kSkip) != 0) return read(node.operands[0], liberty);
    const Held held = values_[id];
    if ((liberty & kFuse) != 0) return held;
    return {held.is_integer ? wrapped(held.value, Scalar::I32) : round_to(held.value, Scalar::F32), held.is_integer};
  }

  static Held convert(const Held& operand, const Rounding& rounding, uint64_t liberties) {
    const bool is_integer = !is_float(rounding.type);
    if (operand.is_integer && is_integer && !rounding.saturate) return {wrapped(operand.value, rounding.type), true};
    Direction direction = rounding.mode == Rounding::Mode::TowardZero ? Direction::TowardZero : Direction::Nearest;
    if (rounding.mode == Rounding::Mode::Stochastic && (liberties & kErr) != 0) {
      direction = (liberties & kErrDown) != 0 ? Direction::Down : Direction::Up;
    }
    return {round_to(operand.value, rounding.type, direction, rounding.saturate), is_integer};
  }

  // Each operand has a byte of `liberties` to itself.
  Held compute(const Node& node, uint64_t liberties) const {
    using F = op::Function;
    const auto* elementwise = std::get_if<op::Elementwise>(&node.operation);
    if (elementwise == nullptr) {
      return convert(read(node.operands[0], liberties), std::get<op::Convert>(node.operation).rounding, liberties);
    }
    const F f = elementwise->function;
    const bool fast = program_.math == Math::Fast;
    std::array<double, 3> x{};
    bool is_integer = !is_float(node.type);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const uint64_t liberty = liberties >> (8 * i);
      const Held operand = read(node.operands[i], liberty);
      const bool is_branch = f == F::Where && i > 0;
      const bool flushes = fast && !is_branch && (liberty & kFlush) != 0 && std::abs(operand.value) < 0x1p-126;
      x[i] = flushes ? 0 : operand.value;
      if (node.type != Scalar::Bool && (f != F::Where || is_branch)) is_integer &= operand.is_integer;
    }
    auto value = static_cast<double>(apply(f, x[0], x[1], x[2]));
    if ((liberties & kErr) != 0 && ((fast && (f == F::Divide || f == F::Sqrt)) || f == F::Rsqrt)) {
      value *= (liberties & kErrDown) != 0 ? 1 - 0x1p-22 : 1 + 0x1p-22;
      if (f == F::Divide && std::abs(x[1]) > 0x1p126) value *= 0;
    }
    return {value, is_integer};
  }

  const Program& program_;
  std::vector<Held> values_;
  std::vector<uint64_t> liberties_;
};

}  // namespace tpcheck::test
