#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "device/arithmetic.h"
#include "kernels/cuda/builtin/step.h"

// Maps and conversions, which every family uses.
namespace tpcheck::cuda {

// Launches a kernel that takes MapArguments, over `space`. `views` are the result and then the operands, and
// `options` has the kernel's function or rounder.
void launch_map(Step& step, std::string_view family, std::string kernel, const Shape& space,
                const std::vector<View>& views, const MapArguments& options = {});

// Copies over `space`, rounding to nearest where the types differ.
void copy(Step& step, const Shape& space, const View& to, const View& from);

// The value itself if it has this type, else a copy that is rounded to nearest.
Value cast(Step& step, const Value& value, Scalar type);

// A kernel computes in f32, f64 or i64: its arithmetic. This is `type` if such a kernel can read and write it, and
// else the arithmetic's own type.
Scalar native_type(Scalar arithmetic, Scalar type);
Value to_native(Step& step, Scalar arithmetic, const Value& value);

// "NAME_f32"
std::string kernel_name(std::string_view name, Scalar arithmetic);

}  // namespace tpcheck::cuda
