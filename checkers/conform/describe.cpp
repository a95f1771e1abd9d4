#include "checkers/conform/describe.h"

#include <fmt/format.h>

#include "numeric/interval.h"
#include "reference/ideal.h"

namespace tpcheck {
namespace {

constexpr size_t kMostShown = 8;

// "[1, 2]", "all 5" or "0, but 7 at [1, 2]"; empty if there is no such short form.
std::string in_brief(const Tensor& values) {
  const auto element = [&](int64_t i) {
    const bool is_undefined = values.undefined() != nullptr && (*values.undefined())[i];
    return is_undefined ? fmt::format("undefined ({})", describe(values, i)) : describe(values, i);
  };
  if (values.size() == 1) return element(0);
  std::vector<std::string> parts;
  for (int64_t i = 0; i < values.size() && values.size() <= int64_t{kMostShown}; ++i) parts.push_back(element(i));
  if (!parts.empty()) return fmt::format("[{}]", fmt::join(parts, ", "));
  for (const int64_t usual : {int64_t{0}, values.size() / 2, values.size() - 1}) {
    parts.clear();
    for (int64_t i = 0; i < values.size() && parts.size() <= kMostShown / 2; ++i) {
      if (values.bits(i) != values.bits(usual))
        parts.push_back(fmt::format("{} at {}", element(i), to_string(coordinates(values.shape(), i))));
    }
    if (parts.empty()) return "all " + element(usual);
    if (parts.size() <= kMostShown / 2) return fmt::format("{}, but {}", element(usual), fmt::join(parts, ", "));
  }
  return "";
}

}  // namespace

std::string describe(double value) {
  if (std::isnan(value)) return "NaN";
  // Large integers keep all their digits.
  const bool as_single =
      round_to(value, Scalar::F32) == value && (std::abs(value) < 0x1p24 || std::abs(value) > 0x1p64);
  return as_single ? fmt::format("{}", static_cast<float>(value) + 0.0F) : fmt::format("{}", value);
}

std::string describe(const Enclosure& values) {
  std::vector<std::string> parts;
  if (has_reals(values)) {
    parts.push_back(values.lo == values.hi ? describe(values.lo)
                                           : fmt::format("[{}, {}]", describe(values.lo), describe(values.hi)));
  }
  if (may_be(values, kMinusInfinity)) parts.emplace_back("-inf");
  if (may_be(values, kPlusInfinity)) parts.emplace_back("inf");
  if (may_be(values, kNotANumber)) parts.emplace_back("NaN");
  return fmt::format("{}", fmt::join(parts, " or "));
}

std::string describe_ideal(const Enclosure& ideal) {
  if (!may_be_defined(ideal)) return "undefined";
  if (is_finite(ideal) && ideal.quantum >= 0 && magnitude(ideal) <= 0x1p63) return describe(ideal);
  return reference::is_narrow(ideal, 1e-13) ? fmt::format("{:.12g}", reference::representative(ideal))
                                            : describe(ideal);
}

std::string describe(const Tensor& values, int64_t index) {
  const bool shows_bits = values.type() == Scalar::I64 || values.type() == Scalar::Bool;
  return shows_bits ? std::to_string(static_cast<int64_t>(values.bits(index))) : describe(values.value(index));
}

std::vector<std::pair<std::string, std::string>> describe_inputs(const Program& program, const Case& input) {
  std::map<int, Tensor> tensors = input.new_inputs_at(input.steps - 1);
  tensors.insert(input.values.begin(), input.values.end());
  std::vector<std::pair<std::string, std::string>> lines;
  for (const auto& [index, values] : tensors) {
    const TensorDecl& tensor = program.tensors[index];
    const std::string text = tensor.varies() && lines.size() < kMostShown ? in_brief(values) : "";
    const bool is_old = tensor.role == Role::State && input.steps > 1;
    if (!text.empty()) lines.emplace_back("with " + tensor.name, text + (is_old ? " at the start" : ""));
  }
  return lines;
}

std::string name_of_node(const Program& program, NodeId node) {
  const Node& own = program.nodes[node];
  if (const auto* leaf = std::get_if<op::Leaf>(&own.operation)) return program.tensors[leaf->tensor].name;
  if (const TensorDecl* tensor = program.tensor_at(node)) return tensor->name;
  const auto* quantize = std::get_if<op::Quantize>(&own.operation);
  if (!quantize || quantize->use != op::Quantize::Use::Touch) return "";
  // Later lines read a result through a rounding of their own, of the same operand.
  const Node& source = program.nodes[own.operands[0]];
  std::string operand = name_of_node(program, own.operands[0]);
  for (const TensorDecl& tensor : program.tensors) {
    const bool is_read = tensor.role == Role::Output && program.nodes[tensor.node].operands == source.operands &&
                         name_of(program.nodes[tensor.node].operation) == name_of(source.operation);
    if (operand.empty() && is_read) operand = tensor.name;
  }
  return operand.empty() ? operand : fmt::format("quant({})", operand);
}

std::string describe_node(const Program& program, NodeId node) {
  const Node& own = program.nodes[node];
  const bool converts = std::holds_alternative<op::Convert>(own.operation);
  return fmt::format("{}`{}` on line {}", converts ? "the rounding to " : "", name_of(own.operation),
                     own.location.line);
}

}  // namespace tpcheck
