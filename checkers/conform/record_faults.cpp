#include "checkers/conform/record_faults.h"

#include <fmt/format.h>

#include "checkers/conform/describe.h"
#include "program/values.h"

namespace tpcheck {
namespace {

constexpr size_t kMostInMessage = 50;

}  // namespace

std::vector<std::string> lost_values(const Program& program, const Case& input, const RecordLoss& loss, size_t most) {
  const Tensor& values = input.values.at(loss.tensor);
  std::vector<std::string> names;
  for (const int64_t index : std::span(loss.lost).first(std::min(most, loss.lost.size()))) {
    names.push_back(fmt::format("{} = {}", element_name(program.tensors[loss.tensor].name, values.shape(), index),
                                describe(values, index)));
  }
  return names;
}

std::optional<Finding> record_fault(const Program& program, const Case& input, const RecordLoss& loss) {
  if (loss.lost.empty()) return std::nullopt;
  const TensorDecl& tensor = program.tensors[loss.tensor];
  const bool floats = is_float(tensor.type.type);
  const size_t count = loss.lost.size();
  Finding finding = {
      .kind = floats ? FindingKind::NonFinite : FindingKind::Invalid,
      .message = fmt::format("in the half record, {} value{} of {} would {}: {}{}", count, count == 1 ? "" : "s",
                             tensor.name, floats ? "become infinite" : "not fit i16",
                             fmt::join(lost_values(program, input, loss, kMostInMessage), ", "),
                             count > kMostInMessage ? fmt::format(", and {} more", count - kMostInMessage) : ""),
      .source = tensor.location,
      .tensor = tensor.name};
  if (tensor.varies()) {
    finding.details.emplace_back("fix", fmt::format("keep the range of {} within {}", tensor.name,
                                                    floats ? "[-65504, 65504]" : "[-32768, 32767]"));
  } else if (count > kMostInMessage) {
    finding.details.emplace_back("all", "--json names each, under `records`");
  }
  return finding;
}

}  // namespace tpcheck
