#include "program/launch.h"

#include <algorithm>
#include <map>

#include "core/overloaded.h"

namespace tpcheck {
namespace {

// Visits each argument that is not a struct, within structs too.
template <class Arguments, class Visitor>
void visit_leaves(Arguments& arguments, const Visitor& visitor) {
  for (auto& argument : arguments) {
    if (auto* nested = std::get_if<Launch::StructArgument>(&argument)) {
      visit_leaves(nested->members, visitor);
    } else {
      visitor(argument);
    }
  }
}

}  // namespace

// From "Built-in Vector Types" in the CUDA C++ Programming Guide.
int VectorType::alignment() const { return std::min(16, format_of(element).bytes * (count == 3 ? 1 : count)); }

std::optional<VectorType> vector_type_named(std::string_view name) {
  static const std::map<std::string_view, Scalar> kElements = {
      {"char", Scalar::I8},   {"uchar", Scalar::U8},     {"short", Scalar::I16},     {"ushort", Scalar::I16},
      {"int", Scalar::I32},   {"uint", Scalar::I32},     {"long", Scalar::I64},      {"ulong", Scalar::I64},
      {"float", Scalar::F32}, {"longlong", Scalar::I64}, {"ulonglong", Scalar::I64}, {"double", Scalar::F64}};
  if (name == "dim3") return VectorType{Scalar::I32, 3};
  if (name == "half2" || name == "__half2") return VectorType{Scalar::F16, 2};
  if (name == "nv_bfloat162" || name == "__nv_bfloat162") return VectorType{Scalar::BF16, 2};
  if (name.empty() || name.back() < '1' || name.back() > '4') return std::nullopt;
  const auto element = kElements.find(name.substr(0, name.size() - 1));
  if (element == kElements.end()) return std::nullopt;
  return VectorType{element->second, name.back() - '0'};
}

bool Launch::runs_at(const Sizes& sizes) const {
  const auto is_zero = [&](const Formula& formula) {
    const Number number = formula.value(sizes);
    return number.lo == 0 && number.hi == 0;
  };
  // Triton skips an empty grid, which CUDA refuses.
  return !(when && is_zero(*when)) && !(triton && std::ranges::any_of(grid, is_zero));
}

std::string Launch::kernel_at(const Sizes& sizes) const {
  std::string name = kernel;
  for (const Formula& value : name_values) name.replace(name.find("{}"), 2, std::to_string(value.integer(sizes)));
  return name;
}

std::vector<int> Launch::tensors() const {
  std::vector<int> taken;
  const Overloaded add = {[&](const TensorArgument& argument) { taken.push_back(argument.tensor); },
                          [&](const TensorMapArgument& argument) { taken.push_back(argument.tensor); },
                          [&](const TypedArgument& argument) {
                            if (const int* tensor = std::get_if<int>(&argument.value)) taken.push_back(*tensor);
                          },
                          [](const auto&) {}};
  visit_leaves(arguments, [&](const Argument& argument) { std::visit(add, argument); });
  return taken;
}

std::vector<NodeId> Launch::activations() const {
  std::vector<NodeId> nodes;
  visit_leaves(arguments, [&](const Argument& argument) {
    if (const auto* quant = std::get_if<QuantArgument>(&argument)) nodes.push_back(quant->node);
  });
  return nodes;
}

std::vector<NodeId*> Launch::activations_to_renumber() {
  std::vector<NodeId*> nodes;
  visit_leaves(arguments, [&](Argument& argument) {
    if (auto* quant = std::get_if<QuantArgument>(&argument)) nodes.push_back(&quant->node);
  });
  return nodes;
}

bool runs_steps_at_once(const Program& program, const Sizes& sizes) {
  return program.steps && std::ranges::any_of(program.launches, [&](const Launch& launch) {
           return launch.once && launch.runs_at(sizes);
         });
}

}  // namespace tpcheck
