#include "checkers/prove/explain/assumptions.h"

#include <fmt/format.h>

#include <set>
#include <utility>

#include "checkers/rules/kernel_order.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

using F = op::Function;
using Kind = op::Normalize::Kind;

// The nodes that a tensor depends on at any step, in the program's order.
std::set<NodeId> ancestors_of(const Program& program, int tensor) {
  std::set<NodeId> all;
  std::vector<NodeId> roots = {program.tensors[tensor].node};
  while (!roots.empty()) {
    for (const NodeId id : schedule(program, std::exchange(roots, {}))) {
      const auto* leaf = std::get_if<op::Leaf>(&program.nodes[id].operation);
      if (!all.insert(id).second || !leaf) continue;
      const TensorDecl& source = program.tensors[leaf->tensor];
      if (source.role == Role::State) roots.push_back(source.node);
      if (source.is_structured()) roots.push_back(source.definition);
    }
  }
  return all;
}

std::string of_dim(const Dim& dim) {
  if (!dim.listed.empty()) return fmt::format("{} is in {{{}}}", dim.name, fmt::join(dim.listed, ", "));
  return fmt::format("{} is in {}..{}{}", dim.name, dim.first, dim.largest(),
                     dim.step == 1 ? "" : fmt::format(" step {}", dim.step));
}

std::string of_tensor(const TensorDecl& tensor) {
  const bool is_state = tensor.role == Role::State;
  if (tensor.is_structured()) return fmt::format("{} is the rounded value of its expression", tensor.name);
  if (!tensor.varies()) return fmt::format("{} {} its data", tensor.name, is_state ? "starts from" : "holds");
  const std::string_view type = tensor.blocks ? layout_of(*tensor.blocks).name : name_of(tensor.type.type);
  const std::string verb = is_state ? "starts as" : "is";
  if (!tensor.range) return fmt::format("{} {} any finite {}", tensor.name, verb, type);
  return fmt::format("{} {} any {} in [{}, {}]", tensor.name, verb, type, tensor.range->lo.text(),
                     tensor.range->hi.text());
}

bool adds_exponentials(const Node& node) {
  const auto* normalize = std::get_if<op::Normalize>(&node.operation);
  const auto* reduce = std::get_if<op::Reduce>(&node.operation);
  return (normalize && (normalize->kind == Kind::Softmax || normalize->kind == Kind::LogSoftmax)) ||
         (reduce && reduce->kind == op::Reduce::Kind::LogSumExp) ||
         std::holds_alternative<op::Attention>(node.operation);
}

// Whether a node calls CUDA's math library, whose accuracy is documented and not defined.
bool calls_library(const Node& node) {
  return is_function(node, {F::Rsqrt, F::Exp, F::Log, F::Log2, F::Tanh, F::Sigmoid, F::Erf, F::Sin, F::Cos, F::Silu,
                            F::Softplus, F::Gelu, F::GeluTanh, F::Power}) ||
         adds_exponentials(node) || std::holds_alternative<op::Rope>(node.operation);
}

bool may_use_tensor_cores(const Program& program, const Node& node) {
  const auto* matmul = std::get_if<op::Matmul>(&node.operation);
  const auto is_narrow = [&](NodeId id) {
    return is_float(program.nodes[id].type) &&
           format_of(program.nodes[id].type).precision <= format_of(Scalar::TF32).precision;
  };
  return ((matmul && matmul->accumulation.order == op::Order::Any) ||
          std::holds_alternative<op::Attention>(node.operation)) &&
         is_narrow(node.operands[0]) && is_narrow(node.operands[1]);
}

// Those of docs/plan.md that bear on a node of a user's kernel.
std::vector<std::string> of_users_node(const Plan& plan, NodeId id) {
  const Node& node = plan.program.nodes[id];
  const auto* normalize = std::get_if<op::Normalize>(&node.operation);
  const auto* reduce = std::get_if<op::Reduce>(&node.operation);
  std::vector<std::string> all;
  if (may_use_tensor_cores(plan.program, node)) all.emplace_back("tensor-core instructions are filled");
  const auto splits = [](const auto& operation) {
    if constexpr (requires { operation.accumulation; }) return operation.accumulation.partials.has_value();
    return false;
  };
  if (std::visit(splits, node.operation))
    all.emplace_back("a split sum has at most 16 parts of like length, or parts of at least 16 terms");
  if (adds_exponentials(node))
    all.emplace_back("a maximum is subtracted before each exponential, and scaled apart from it only up to 11000");
  if ((normalize && normalize->kind == Kind::LayerNorm) || (reduce && reduce->kind == op::Reduce::Kind::Mean))
    all.emplace_back("a running mean merges a smaller group into a larger, or groups of like size");
  if (normalize && normalize->kind == Kind::LayerNorm)
    all.emplace_back("a variance comes from two passes or Welford's method");
  return all;
}

}  // namespace

std::vector<std::string> assumptions_of(const Plan& plan, int tensor) {
  const Program& program = plan.program;
  std::vector<std::string> all;
  const auto add = [&](const std::string& text) {
    if (!text.empty() && std::ranges::find(all, text) == all.end()) all.push_back(text);
  };
  for (const Dim& dim : program.dims) add(dim.count() > 1 ? of_dim(dim) : "");
  const std::set<NodeId> nodes = ancestors_of(program, tensor);
  for (const NodeId id : nodes) {
    if (const auto* leaf = std::get_if<op::Leaf>(&program.nodes[id].operation))
      add(of_tensor(program.tensors[leaf->tensor]));
  }
  if (plan.rdu) {
    add(fmt::format("the model of the {} runs it, with correctly rounded + - * / sqrt", plan.rdu->machine.name));
  } else if (plan.any_kernel()) {
    add("the kernels keep to the plan, which is tested and not proved");
    add(plan.fast() ? "they approximate no more than `math fast` permits"
                    : "they round + - * / sqrt correctly, as `math ieee` demands");
  } else {
    add("the built-in kernels run it, with correctly rounded + - * / sqrt");
  }
  std::set<std::string> functions;
  for (const NodeId id : nodes) {
    const Node& node = program.nodes[id];
    if (calls_library(node)) functions.insert(name_of(node.operation));
    if (adds_exponentials(node)) add("exp(0) is exactly 1");
    if (const std::string order = rules::describe_order(plan, id); !order.empty())
      add(fmt::format("`{}` on line {} adds in {}", name_of(node.operation), node.location.line, order));
    if (plan.any_kernel()) std::ranges::for_each(of_users_node(plan, id), add);
    if (!plan.rdu && may_use_tensor_cores(program, node))
      add("tensor cores align and truncate as in the published model");
  }
  if (!functions.empty())
    add(fmt::format("the library functions in {} are as accurate as NVIDIA documents{}", fmt::join(functions, ", "),
                    plan.rdu ? " for its own" : ""));
  return all;
}

}  // namespace tpcheck
