#include "program/types.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "program/values.h"

namespace tpcheck {
namespace {

using Code = ScaledCodes::Code;

int64_t tile_length(const Expr& expr, const NameScope& scope) {
  const int64_t length = scope.fixed_integer(expr);
  if (length < 1) throw InputError(expr.location, "a scale serves at least 1 element along an axis");
  return length;
}

ScaledCodes fp8_codes(Code code, const Expr& scale, const NameScope& scope) {
  if (scale.is_absent() || scale.is_word("row")) return {code, 1, ScaledCodes::kWholeAxis};
  if (scale.is_word("tensor")) return {code, ScaledCodes::kWholeTensor, ScaledCodes::kWholeAxis};
  const std::vector<Expr> lengths = scale.as_list();
  if (lengths.empty() || lengths.size() > 2 || scale.kind == Expr::Kind::String)
    throw InputError(scale.location, "`scale` is `tensor`, `row`, a length such as 128, or a tile such as [128, 128]");
  return {code, lengths.size() == 2 ? tile_length(lengths[0], scope) : 1, tile_length(lengths.back(), scope)};
}

bool holds(const Range& range, Scalar type) {
  const Range values = values_within(range, type);
  return values.lo <= values.hi;
}

}  // namespace

Rounding rounding_of(const Expr& type, size_t skip) {
  const auto scalar = scalar_named(type.text);
  if (!scalar || type.kind == Expr::Kind::String) {
    if (type.text == "tensor_core")
      throw InputError(type.location, "`tensor_core` is no type, and only `acc` takes it");
    if (block_format_named(type.text))
      throw InputError(type.location,
                       fmt::format("`{}` is a block format, and a scalar type is needed here", type.text));
    std::array<std::string_view, kFormats.size()> names;
    std::transform(kFormats.begin(), kFormats.end(), names.begin(), [](const Format& format) { return format.name; });
    throw InputError(type.location, fmt::format("`{}` is not a type: use one of {}, or a block format such as q8_0",
                                                type.text, fmt::join(names, ", ")));
  }
  Rounding rounding{*scalar};
  for (size_t i = skip; i < type.items.size(); ++i) {
    const Expr& option = type.items[i];
    if (*scalar == Scalar::Bool) throw InputError(option.location, "bool takes no rounding option");
    if (choice(option, {"rz", "sr", "sat"}, "a rounding option") == 2) {
      rounding.saturate = true;
    } else if (rounding.mode == Rounding::Mode::Nearest) {
      rounding.mode = option.text == "rz" ? Rounding::Mode::TowardZero : Rounding::Mode::Stochastic;
    } else {
      throw InputError(option.location, "a type has one rounding mode: `rz` or `sr`");
    }
  }
  return rounding;
}

void set_type(TensorDecl& tensor, const Expr& type) {
  tensor.blocks = block_format_named(type.text);
  if (tensor.blocks && !type.items.empty())
    throw InputError(type.items[0].location, fmt::format("{} takes no rounding option", type.text));
  tensor.type = tensor.blocks ? Rounding{Scalar::F32} : rounding_of(type);
}

Encoding encoding_of(const Arguments& arguments, const NameScope& scope) {
  const Expr& format = arguments["format"];
  const Expr& words = arguments["words"];
  const Expr& scale = arguments["scale"];
  if (!format.is_absent() && !words.is_absent())
    throw InputError(words.location, "`words` is for the int8 form: quant(t, words = 2)");
  if (format.is_word("e4m3") || format.is_word("e5m2"))
    return fp8_codes(format.text == "e4m3" ? Code::E4M3 : Code::E5M2, scale, scope);
  if (!scale.is_absent()) throw InputError(scale.location, "`scale` is for e4m3 and e5m2: quant(t, e4m3, scale = row)");
  if (format.is_absent()) {
    const int64_t count = words.is_absent() ? 1 : scope.fixed_integer(words);
    if (count != 1 && count != 2) throw InputError(words.location, "`words` is 1 or 2");
    return ScaledCodes{count == 1 ? Code::Int8 : Code::TwoInt8};
  }
  const auto blocks = block_format_named(format.text);
  if (!blocks || !format.is_word(format.text))
    throw InputError(format.location,
                     fmt::format("`{}` is not a format of `quant`: use e4m3, e5m2 or a block format such as q8_1, or "
                                 "none for int8",
                                 format.text));
  return *blocks;
}

bool admits_values(const Range& range, const TensorDecl& tensor) {
  if (!tensor.blocks) return holds(range, tensor.type.type);
  using enum BlockFormat;
  switch (*tensor.blocks) {
    // With a zero scale, these encode their f16 offset alone.
    case Q4_1:
    case Q5_1:
    case Q2_K:
    case Q4_K:
    case Q5_K: return holds(range, Scalar::F16);
    // Its least scale is 2^-128, and its codes reach 12 either way.
    case MXFP4: return range.lo <= -12 * 0x1p-128 && range.hi >= 12 * 0x1p-128;
    default: return range.lo <= 0 && range.hi >= 0;
  }
}

}  // namespace tpcheck
