#include "program/program.h"

#include <algorithm>

#include "program/launch.h"

namespace tpcheck {

Program::Program() = default;
Program::Program(const Program&) = default;
Program::Program(Program&&) noexcept = default;
Program& Program::operator=(const Program&) = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

bool Program::has_launches() const { return !launches.empty(); }

bool Dim::admits(int64_t size) const {
  if (!listed.empty()) return std::binary_search(listed.begin(), listed.end(), size);
  return size >= first && size <= last && (size - first) % step == 0;
}

std::optional<int> Program::find_tensor(const std::string& name) const {
  const auto found =
      std::find_if(tensors.begin(), tensors.end(), [&](const TensorDecl& tensor) { return tensor.name == name; });
  return found == tensors.end() ? std::nullopt : std::optional(static_cast<int>(found - tensors.begin()));
}

const TensorDecl* Program::tensor_at(NodeId node) const {
  const auto found = std::find_if(tensors.begin(), tensors.end(), [&](const TensorDecl& t) { return t.node == node; });
  return found == tensors.end() ? nullptr : &*found;
}

std::vector<int> Program::subjects(std::optional<Claim::Method> method) const {
  std::vector<int> result;
  for (int i = 0; i < std::ssize(tensors); ++i) {
    const auto is_about_it = [&](const Claim& claim) {
      return claim.tensor == i && claim.method == method.value_or(claim.method);
    };
    if (tensors[i].is_result() || std::any_of(claims.begin(), claims.end(), is_about_it)) result.push_back(i);
  }
  return result;
}

Sizes Program::largest_sizes() const {
  Sizes sizes(dims.size());
  std::transform(dims.begin(), dims.end(), sizes.begin(), [](const Dim& dim) { return dim.largest(); });
  return sizes;
}

NodeId before_rounding(const Program& program, NodeId node) {
  while (is_rounding(program.nodes[node].operation)) node = program.nodes[node].operands[0];
  return node;
}

}  // namespace tpcheck
