#pragma once

#include "kernels/cuda/builtin/row_view.h"
#include "kernels/cuda/device/encoded_arguments.h"

// Between plain values and codes with scales.
namespace tpcheck::cuda {

// Whether the kernels read this format's bytes. For any other, a buffer holds what the host decoded.
bool device_decodes(BlockFormat format);

// The lines of an encoded view in order, as an f32 matrix.
Value dequantize(Step& step, const RowView& view);

// For a kernel.
EncodedRows encoded_rows(const RowView& view, Addresses addresses);
ScaleTiles scale_tiles(const ScaledCodes& codes, const Shape& shape);

// The view's encoding, if it is ScaledCodes in fp8.
const ScaledCodes* fp8_codes(const RowView& view);

}  // namespace tpcheck::cuda
