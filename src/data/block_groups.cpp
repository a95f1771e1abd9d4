#include "data/block_groups.h"

#include "core/parallel.h"
#include "numeric/block_packing.h"

namespace tpcheck {

GroupForm group_form(BlockFormat format) {
  const BlockCoding coding = coding_of(format);
  const bool has_delta = coding.delta_length != 0;
  return {.length = has_delta ? coding.delta_length : coding.group_length,
          .least_code = coding.least_code,
          .greatest_code = coding.greatest_code,
          .bias = coding.bias,
          .has_minimum = coding.counts != 0,
          .delta = has_delta ? BlockCoding::kDelta : 0};
}

BlockGroups groups_of(const Tensor& blocks) {
  const auto format = std::get<BlockFormat>(blocks.encoded()->encoding);
  const BlockCoding coding = coding_of(format);
  const int block_bytes = layout_of(format).bytes;
  BlockGroups groups = {group_form(format)};
  groups.scales.resize(blocks.size() / groups.form.length);
  groups.offsets.resize(groups.scales.size());
  groups.codes.resize(blocks.size());
  if (format == BlockFormat::Q8_1) groups.sums.resize(groups.scales.size());
  parallel_for(blocks.size() / coding.values, 1 << 10, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const BlockFields fields = unpack_block(format, &blocks.in_memory().bytes()[block * block_bytes]);
      block_codes(format, fields, &groups.codes[block * coding.values]);
      if (!groups.sums.empty()) groups.sums[block] = float_of_half(fields.sum);
      for (int first = 0; first < coding.values; first += groups.form.length) {
        const int64_t at = (block * coding.values + first) / groups.form.length;
        const int group = first / coding.group_length;
        groups.scales[at] = coding.group_scale(fields, group);
        groups.offsets[at] = coding.delta_length != 0 ? -groups.scales[at] * coding.delta(fields, first)
                                                      : coding.group_offset(fields, group);
      }
    }
  });
  return groups;
}

}  // namespace tpcheck
