// One step of `delta_rule`, `conv_ring` and `ssm_scan`. Each reads and writes its memory once, and does the operations
// of its definition in their order, except that a product fuses with the addition after it. In a sum of n terms, each
// passes through at most 4 ceil(n / 128) + 5 <= ceil(n / 32) + 8 additions.
#include "kernels/cuda/device/recurrent_arguments.h"
#include "kernels/cuda/device/sheet.cuh"
#include "kernels/cuda/device/sums.cuh"

namespace tpcheck::cuda {

// A warp takes kSheetRows rows of one head. Their first kSheetColumns columns stay in registers between the two passes.
extern "C" __global__ void delta_rule(const DeltaRuleArguments rule) {
  const auto bands = static_cast<uint32_t>((rule.rows + kSheetRows - 1) / kSheetRows);
  const auto warp = static_cast<uint32_t>(thread_index() / kWarp);
  const int64_t head = warp / bands;
  if (head >= rule.heads) return;
  const int64_t first_row = (warp - head * bands) * kSheetRows;
  const auto place = static_cast<uint32_t>(head);
  const int64_t key = (place / rule.own_heads * rule.key_heads + place % rule.own_heads % rule.key_heads) * rule.depth;
  const auto patch_at = [&](int64_t start) {
    return lane_patch(head * rule.rows * rule.depth, rule.rows, rule.depth, first_row, start);
  };

  Sheet<> sheet;
  Quad k;
  Column with_k = {};
  Column with_q = {};
  float overlap = 0;
#pragma unroll 1
  for (int64_t start = (rule.depth - 1) & -kSheetColumns; start >= 0; start -= kSheetColumns) {
    sheet = Sheet<>::load(rule.memory, patch_at(start));
    k = load_quad(rule.k, key, rule.depth, start);
    const Quad q = load_quad(rule.q, key, rule.depth, start);
    add_products(with_k, sheet, k);
    add_products(with_q, sheet, q);
    Quad::each([&](int, int column) { overlap = fmaf(k.at[0][column], q.at[0][column], overlap); });
  }

  const float alpha = load<float>(rule.alpha.values, head * rule.alpha.stride);
  const float beta = load<float>(rule.beta.values, head * rule.beta.stride);
  const int64_t own = head * rule.rows + min(first_row + own_row(), rule.rows - 1);
  const float correction = beta * fmaf(-alpha, own_row_sum(with_k), load<float>(rule.v, own));
  const float output = fmaf(alpha, own_row_sum(with_q), correction * warp_sum(overlap));
  if (lane_index() < extent(rule.rows, first_row, kSheetRows)) {
    rule.result[own] = output / sqrtf(static_cast<float>(rule.depth));
  }

  const Column corrections = spread(correction);
#pragma unroll 1
  for (int64_t start = 0;;) {
    Sheet<>::each([&](int row, int column) {
      sheet.at[row][column] = fmaf(alpha, sheet.at[row][column], corrections.at[row] * k.at[0][column]);
    });
    sheet.store(rule.next, patch_at(start));
    start += kSheetColumns;
    if (start >= rule.depth) return;
    sheet = Sheet<>::load(rule.memory, patch_at(start));
    k = load_quad(rule.k, key, rule.depth, start);
  }
}

// A thread takes kGroup channels, and goes round the ring from its oldest input.
extern "C" __global__ void conv_ring(const ConvRingArguments conv) {
  const int64_t channel = thread_index() * kGroup;
  if (channel >= conv.channels) return;
  const int columns = extent(conv.channels, channel, kGroup);
  const auto patch_of = [&](int64_t row) { return Patch{row * conv.channels + channel, 0, 1, columns}; };
  const int64_t slot = load<int64_t>(conv.slot, 0);
  int64_t row = (slot + 1) % conv.taps;
  if (row < 0) row += conv.taps;
  if (channel == 0) store(conv.next_slot, 0, row);

  Quad sums = {};
#pragma unroll 1
  for (int64_t tap = 0; tap < conv.taps; ++tap, row = row + 1 < conv.taps ? row + 1 : 0) {
    const bool is_new = row == slot;
    const Quad input = Quad::load(is_new ? conv.x : conv.ring, patch_of(is_new ? 0 : row));
    const Quad weights = Quad::load(conv.weights, patch_of(tap));
    input.store(conv.next, patch_of(row));
    Quad::each([&](int, int i) { sums.at[0][i] = fmaf(weights.at[0][i], input.at[0][i], sums.at[0][i]); });
  }
  sums.store({conv.result, Scalar::F32}, patch_of(0));
}

// A team takes a channel, and each of its threads kGroup neighbours at a time.
extern "C" __global__ void ssm_scan(const SsmScanArguments scan) {
  const Team team(scan.team, scan.channels);
  const float dt = load<float>(scan.dt, team.job);
  const float drive = dt * load<float>(scan.x, team.job);
  float sum = 0;
#pragma unroll 1
  for (int64_t start = team.lane * kGroup; start < scan.depth; start += team.width * kGroup) {
    const Patch shared = {start, 0, 1, extent(scan.depth, start, kGroup)};
    const Patch own = {team.job * scan.depth + start, 0, 1, shared.columns};
    Quad h = Quad::load(scan.memory, own);
    const Quad a = Quad::load(scan.a, own);
    const Quad b = Quad::load(scan.b, shared);
    const Quad c = Quad::load(scan.c, shared);
    Quad::each([&](int, int i) {
      h.at[0][i] = fmaf(exp(dt * a.at[0][i]), h.at[0][i], drive * b.at[0][i]);
      if (i < shared.columns) sum = fmaf(h.at[0][i], c.at[0][i], sum);
    });
    if (team.active) h.store(scan.next, own);
  }
  sum = team.join(sum, [](float a, float b) { return a + b; });
  if (team.active && team.lane == 0) scan.result[team.job] = sum;
}

}  // namespace tpcheck::cuda
