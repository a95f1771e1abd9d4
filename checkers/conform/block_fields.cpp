#include "checkers/conform/block_fields.h"

#include <fmt/core.h>

#include "checkers/conform/describe.h"
#include "checkers/rules/quantize.h"
#include "data/block_groups.h"
#include "data/scaled_codes.h"
#include "numeric/block_packing.h"

namespace tpcheck {
namespace {

using Details = std::vector<std::pair<std::string, std::string>>;

bool is_in(const Tensor& values, BlockFormat format) {
  return values.encoded() != nullptr && values.encoded()->encoding == Encoding(format);
}

Details of_scaled_codes(const ScaledCodes& encoding, const Tensor& decoded, int64_t index) {
  const ScaledLayout layout(encoding, decoded.shape());
  const Tensor& bytes = decoded.in_memory();
  const float scale = layout.scale(bytes.bytes().data(), layout.scale_index(index));
  const Scalar type = encoding.type();
  Details details = {{"scale", describe(scale)}, {"code", describe(decode(bytes.bits(index), type))}};
  if (encoding.code == ScaledCodes::Code::TwoInt8)
    details.emplace_back("low word", describe(decode(bytes.bits(layout.low_words_at + index), type)));
  return details;
}

Finding sum_finding(const Evidence& evidence, NodeId node, int64_t first, double stored, const std::string& allowed) {
  Finding finding = evidence.finding_at(FindingKind::OutsidePlan, node, first,
                                        "starts a run whose stored sum is outside its allowed values");
  finding.details.emplace_back("stored sum", describe(stored));
  finding.details.emplace_back("allowed", allowed);
  return finding;
}

std::optional<Finding> wrong_q8_1_sum(const Evidence& evidence, NodeId node, const Grid<Enclosure>& operand) {
  const BlockGroups groups = groups_of(evidence.computed.at(node));
  const int length = groups.form.length;
  for (int64_t block = 0; block < std::ssize(groups.sums); ++block) {
    const rules::BlockSums sums = rules::q8_1_sums(operand.cells().subspan(block * length, length),
                                                   groups.code_sum(block * length, length), evidence.plan);
    const Enclosure stored = point(groups.sums[block]);
    if (overlap(stored, sums.of_inputs) || overlap(stored, sums.of_codes)) continue;
    return sum_finding(
        evidence, node, block * length, groups.sums[block],
        fmt::format("{} (of the inputs), or {} (of the codes)", describe(sums.of_inputs), describe(sums.of_codes)));
  }
  return std::nullopt;
}

// ggml leaves the sums of a block with a zero scale as they were, and no product reads them but times that zero.
std::optional<Finding> wrong_q8_k_sum(const Evidence& evidence, NodeId node) {
  const Tensor& values = evidence.computed.at(node);
  const BlockGroups groups = groups_of(values);
  const BlockLayout& layout = layout_of(BlockFormat::Q8_K);
  for (int64_t block = 0; block < std::ssize(groups.scales); ++block) {
    if (groups.scales[block] == 0 || !std::isfinite(groups.scales[block])) continue;
    const BlockFields fields = unpack_block(layout.format, &values.in_memory().bytes()[block * layout.bytes]);
    const int length = layout.values / static_cast<int>(fields.code_sums.size());
    for (size_t run = 0; run < fields.code_sums.size(); ++run) {
      const int64_t first = block * layout.values + static_cast<int64_t>(run) * length;
      const int stored = static_cast<int16_t>(fields.code_sums[run]);
      const int sum = groups.code_sum(first, length);
      if (stored != sum) return sum_finding(evidence, node, first, stored, std::to_string(sum));
    }
  }
  return std::nullopt;
}

}  // namespace

Details describe_fields(const Tensor& decoded, int64_t index) {
  if (const auto* scaled = std::get_if<ScaledCodes>(&decoded.encoded()->encoding))
    return of_scaled_codes(*scaled, decoded, index);
  const BlockGroups groups = groups_of(decoded);
  const int64_t group = index / groups.form.length;
  Details details = {{"scale", describe(groups.scales[group])}, {"code", std::to_string(groups.codes[index])}};
  if (groups.form.has_minimum) details.emplace_back("minimum", describe(-groups.offsets[group]));
  return details;
}

std::optional<Finding> wrong_block_sum(const Evidence& evidence, NodeId node, const Grid<Enclosure>& operand) {
  const Tensor& values = evidence.computed.at(node);
  if (is_in(values, BlockFormat::Q8_1)) return wrong_q8_1_sum(evidence, node, expanded(operand, values.shape()));
  return is_in(values, BlockFormat::Q8_K) ? wrong_q8_k_sum(evidence, node) : std::nullopt;
}

std::optional<int64_t> overflowed_block_sum(const Tensor& values) {
  if (!is_in(values, BlockFormat::Q8_1)) return std::nullopt;
  const BlockGroups groups = groups_of(values);
  const auto sum = std::find_if(groups.sums.begin(), groups.sums.end(), [](float x) { return std::isinf(x); });
  return sum == groups.sums.end() ? std::nullopt : std::optional((sum - groups.sums.begin()) * groups.form.length);
}

}  // namespace tpcheck
