#pragma once

#include "program/scope.h"

// Types as programs write them, and the encodings of `quant`.
namespace tpcheck {

// `bf16` or `e4m3(rz, sat)`. With `skip`, the first arguments are not options.
Rounding rounding_of(const Expr& type, size_t skip = 0);

// Sets the tensor's `type` and `blocks`.
void set_type(TensorDecl& tensor, const Expr& type);

// What a call of `quant` asks for.
Encoding encoding_of(const Arguments& arguments, const NameScope& scope);

// Whether the range holds a value of the tensor's type, or all that some block of its format can encode.
bool admits_values(const Range& range, const TensorDecl& tensor);

}  // namespace tpcheck
