// From values to fp8 ScaledCodes: the tiles' largest magnitudes, along rows and then down columns, and then the codes.
#include "kernels/cuda/device/scale_tiles.cuh"
#include "kernels/cuda/device/sums.cuh"

namespace tpcheck::cuda {
namespace {

template <Scalar kType>
constexpr Format kFormat = format_of(kType);

// To nearest even, saturating; sm_80 has no instruction for it. Adding a number whose ulp is the format's step rounds.
template <Scalar kType>
__device__ uint8_t to_fp8(float x) {
  constexpr auto kHighest = static_cast<float>(kFormat<kType>.highest);
  constexpr uint32_t kLeastExponent = 127 + kFormat<kType>.min_exponent;
  constexpr int kSpareBits = 24 - kFormat<kType>.precision;
  if (isnan(x)) return 0x7f;
  const float size = fminf(fabsf(x), kHighest);
  const float shift = __uint_as_float((max(__float_as_uint(size) >> 23, kLeastExponent) + kSpareBits) << 23);
  return Codec<kType>::encode(copysignf(size + shift - shift, x));
}

}  // namespace

// A team takes each tile. NaN is passed over.
extern "C" __global__ void tile_maxima(const TileMaximaArguments arguments) {
  const ScaleTiles& tiles = arguments.tiles;
  const Team team(arguments.team, arguments.count);
  const auto tile = static_cast<int>(team.job);
  const int band = tile / tiles.across;
  const int matrix = band / tiles.down;
  const int row = (band - matrix * tiles.down) * tiles.rows;
  const int column = (tile - band * tiles.across) * tiles.columns;
  const int count = min(tiles.rows, tiles.matrix_rows - row) * min(tiles.columns, arguments.length - column);
  const int64_t first = (int64_t{matrix} * tiles.matrix_rows + row) * arguments.length + column;
  const int64_t stride = tiles.rows == 1 ? 1 : arguments.length;

  float size = 0;
#pragma unroll 1
  for (int i = team.lane; i < count; i += team.width) {
    size = fmaxf(size, fabsf(load<float>(arguments.operand, first + i * stride)));
  }
  size = team.join(size, [](float a, float b) { return fmaxf(a, b); });
  if (arguments.highest != 0) size = size == 0 ? 1 : fmaxf(size / arguments.highest, 0x1p-126f);
  if (team.active && team.lane == 0) arguments.result[tile] = size;
}

extern "C" __global__ void quantize_fp8(const ScaledArguments scaled) {
  visit_scaled(scaled, [&](int64_t from, int64_t to, float scale) {
    const float ratio = load<float>(scaled.values, from) / scale;
    scaled.codes.data[to] =
        scaled.code == ScaledCodes::Code::E4M3 ? to_fp8<Scalar::E4M3>(ratio) : to_fp8<Scalar::E5M2>(ratio);
  });
}

}  // namespace tpcheck::cuda
