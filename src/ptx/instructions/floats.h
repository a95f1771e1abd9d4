#pragma once

#include "ptx/instructions/lanewise.h"
#include "ptx/instructions/rounding.h"

// What the decoders of floating-point instructions share.
namespace tpcheck::ptx {

inline Type take_float_type(Decoder& d) {
  const Type type = d.take_type();
  d.require(type == kF32 || type == kF64 || type.is_half());
  return type;
}

inline std::optional<int> take_rounding(Decoder& d) { return d.take_any({"rn", "rz", "rm", "rp"}); }

// The last argument of `flushed`.
constexpr uint32_t flush_limit(bool flushes) { return flushes ? kLeastNormalBits : 0; }
inline Value flush_limit(Decoder& d, bool flushes) { return d.constant(flush_limit(flushes)); }

template <typename F>
Value with_float(const Value& example, F visit) {
  return example.high ? visit(double{}) : visit(float{});
}

// Applies an operation on f32 to each element of half-precision sources, and rounds its results to nearest.
// Other types go to `operation` as they are.
template <typename F>
Value for_each_half(Decoder& d, const Type& type, bool flushes, std::vector<Value> sources, F operation) {
  if (!type.is_half()) return operation(sources);
  if (flushes) {
    for (Value& source : sources) source = flush(d, source, type);
  }
  const auto element = [&](int index) {
    std::vector<Value> singles = sources;
    for (Value& single : singles) single = widen(d, single, type.format, index);
    return narrow(d, operation(singles), type.format, kNearest);
  };
  const Value low = element(0);
  const Value result = type.packed ? pack(d, low, element(1), 16) : low;
  return flushes ? flush(d, result, type) : result;
}

}  // namespace tpcheck::ptx
