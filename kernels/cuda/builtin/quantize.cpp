#include "kernels/cuda/builtin/quantize.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "data/scaled_codes.h"
#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/schedule.h"

namespace tpcheck::cuda {
namespace {

using Code = ScaledCodes::Code;

int64_t tile_count(const ScaleTiles& tiles, int64_t rows) {
  return rows / tiles.matrix_rows * tiles.down * tiles.across;
}

// A kernel between the view's lines, as `values` holds them, and their codes.
void launch_scaled(Step& step, std::string_view family, std::string kernel, const RowView& view, const Value& values) {
  const auto& codes = std::get<ScaledCodes>(*view.encoding());
  const ScaleTiles tiles = scale_tiles(codes, view.stored.shape);
  const int64_t warps = view.lines() * count_parts(view.length(), kScaledStretch);
  step.launch(family, std::move(kernel), shape_for_threads(warps * kWarp), [=](Addresses addresses) {
    return ScaledArguments{values.array(addresses), encoded_rows(view, addresses), codes.code, tiles,
                           static_cast<int>(view.lines())};
  });
}

// `result` gives the address of the maxima. `highest` is as in TileMaximaArguments.
void launch_maxima(Step& step, const Value& operand, const ScaleTiles& tiles, float highest,
                   const std::function<float*(Addresses)>& result) {
  const auto length = static_cast<int>(operand.shape.back());
  const auto count = static_cast<int>(tile_count(tiles, element_count(operand.shape) / length));
  const int area = tiles.rows * tiles.columns;
  const int team =
      area >= 4 * kBlockThreads ? kBlockThreads : static_cast<int>(std::bit_ceil<uint32_t>(std::min(area, kWarp)));
  step.launch("quantize_fp8", "tile_maxima", shape_for_threads(int64_t{count} * team), [=](Addresses addresses) {
    return TileMaximaArguments{operand.array(addresses), result(addresses), tiles, length, count, team, highest};
  });
}

void find_fp8_scales(Step& step, const RowView& result, Value operand, const ScaledCodes& codes) {
  const auto highest = static_cast<float>(format_of(codes.type()).highest);
  ScaleTiles tiles = scale_tiles(codes, operand.shape);
  if (tiles.rows > 1) {
    const ScaleTiles along_rows = {1, 1, tiles.columns, 1, tiles.across};
    const Value maxima = step.allocate(Scalar::F32, {result.lines(), tiles.across});
    launch_maxima(step, operand, along_rows, 0,
                  [maxima](Addresses addresses) { return maxima.pointer<float>(addresses); });
    operand = maxima;
    tiles.columns = 1;
  }
  launch_maxima(step, operand, tiles, highest,
                [result](Addresses addresses) { return encoded_rows(result, addresses).scales; });
}

}  // namespace

bool device_decodes(BlockFormat format) {
#define TPCHECK_FORMAT(NAME) BlockFormat::NAME,
  constexpr std::array kFormats = {TPCHECK_DEVICE_FORMATS(TPCHECK_FORMAT)};
#undef TPCHECK_FORMAT
  return std::ranges::find(kFormats, format) != kFormats.end();
}

Value schedule(Step& step, const op::Quantize& quantize) {
  const Encoding& encoding = quantize.encoding;
  const Value operand = to_native(step, Scalar::F32, step.operands[0]);
  const BufferId buffer = step.job.add(encoded_buffer(step.name, step.location, encoding, step.shape));
  const RowView result = RowView::of({buffer, Scalar::F32, step.shape, encoding});
  if (const ScaledCodes* fp8 = fp8_codes(result)) {
    find_fp8_scales(step, result, operand, *fp8);
    launch_scaled(step, "quantize_fp8", "quantize_fp8", result, operand);
    return result.stored;
  }
  const auto* format = std::get_if<BlockFormat>(&encoding);
  const int64_t count = element_count(step.shape);
  const int per_thread = std::max(kGroup, format == nullptr ? 0 : layout_of(*format).values / kWarp);
  step.launch("quantize", fmt::format("quantize_{}", format == nullptr ? "int8" : name_of(encoding)),
              shape_for_threads(count / per_thread), [=](Addresses addresses) {
                return QuantizeArguments{operand.array(addresses), encoded_rows(result, addresses), count};
              });
  return result.stored;
}

Value dequantize(Step& step, const RowView& view) {
  Value result = step.allocate(Scalar::F32, {view.lines(), view.length()});
  step.job.buffers[result.buffer].name = "decoded " + step.job.buffers[view.stored.buffer].name;
  if (std::holds_alternative<ScaledCodes>(*view.encoding())) {
    launch_scaled(step, "dequantize", "dequantize_scaled", view, result);
    return result;
  }
  const auto spans = static_cast<int>(element_count(view.shape) / kSpan);
  step.launch("dequantize", "dequantize_blocks", shape_for_threads(spans), [=](Addresses addresses) {
    return DequantizeArguments{result.pointer<float>(addresses), encoded_rows(view, addresses), spans};
  });
  return result;
}

EncodedRows encoded_rows(const RowView& view, Addresses addresses) {
  EncodedRows rows = {.data = view.stored.pointer<uint8_t>(addresses),
                      .table = view.table_at(addresses),
                      .length = static_cast<int>(view.length())};
  if (const auto* codes = std::get_if<ScaledCodes>(&*view.encoding())) {
    const ScaledLayout layout(*codes, view.stored.shape);
    if (codes->code == Code::TwoInt8) rows.low_words = rows.data + layout.low_words_at;
    rows.scales = reinterpret_cast<float*>(rows.data + layout.scales_at);
  } else {
    rows.format = std::get<BlockFormat>(*view.encoding());
  }
  return rows;
}

ScaleTiles scale_tiles(const ScaledCodes& codes, const Shape& shape) {
  if (codes.rows == ScaledCodes::kWholeTensor) {
    const auto rows = static_cast<int>(element_count(shape) / shape.back());
    return {rows, rows, static_cast<int>(shape.back()), 1, 1};
  }
  const ScaledLayout layout(codes, shape);
  return {static_cast<int>(layout.rows), static_cast<int>(layout.tile_rows), static_cast<int>(layout.tile_columns),
          static_cast<int>(layout.tiles_down), static_cast<int>(layout.tiles_across)};
}

const ScaledCodes* fp8_codes(const RowView& view) {
  const auto* codes = view.encoding() ? std::get_if<ScaledCodes>(&*view.encoding()) : nullptr;
  return codes != nullptr && codes->is_fp8() ? codes : nullptr;
}

}  // namespace tpcheck::cuda
