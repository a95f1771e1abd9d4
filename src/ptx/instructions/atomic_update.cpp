#include "ptx/instructions/atomic_update.h"

#include "ptx/instructions/rounding.h"

namespace tpcheck::ptx {
namespace {

using Operation = AtomicOperation;

template <Scalar Format>
uint32_t updated_half(Operation operation, uint32_t old, uint32_t operand) {
  if (operation == Operation::Add) return half_fma<Format>(old, narrowed<Format>(1, kNearest), operand, kNearest);
  const float a = widened<Format>(old);
  const float b = widened<Format>(operand);
  return narrowed<Format>(operation == Operation::Max ? extremum<true>(a, b, 0) : extremum<false>(a, b, 0), kNearest);
}

// Addition of f32 flushes subnormals in global memory only.
uint64_t updated_float(Operation operation, const Type& type, uint64_t old, uint64_t operand, bool global) {
  if (type.format == Scalar::F64)
    return bits_of(canonical(std::bit_cast<double>(old) + std::bit_cast<double>(operand)));
  if (type.format == Scalar::F32) {
    const uint32_t limit = global ? kLeastNormalBits : 0;
    return bits_of(canonical(flushed(flushed(single_of(old), limit) + flushed(single_of(operand), limit), limit)));
  }
  const auto half = type.format == Scalar::F16 ? updated_half<Scalar::F16> : updated_half<Scalar::BF16>;
  return half(operation, old, operand) | (type.packed ? half(operation, old >> 16, operand >> 16) << 16 : 0);
}

uint64_t updated_integer(Operation operation, const Type& type, uint64_t old, uint64_t operand, uint64_t replacement) {
  const uint64_t sign = type.is_signed() ? uint64_t{1} << (type.bits - 1) : 0;
  switch (operation) {
    case Operation::Add: return old + operand;
    case Operation::Min: return std::min(old ^ sign, operand ^ sign) ^ sign;
    case Operation::Max: return std::max(old ^ sign, operand ^ sign) ^ sign;
    case Operation::And: return old & operand;
    case Operation::Or: return old | operand;
    case Operation::Xor: return old ^ operand;
    case Operation::Increment: return old >= operand ? 0 : old + 1;
    case Operation::Decrement: return old == 0 || old > operand ? operand : old - 1;
    case Operation::Exchange: return operand;
    case Operation::CompareAndSwap: return old == operand ? replacement : old;
  }
  TPCHECK_UNREACHABLE();
}

}  // namespace

AtomicOperation take_atomic_operation(Decoder& d) {
  return static_cast<Operation>(d.take_one({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
}

uint64_t atomic_update(Operation operation, const Type& type, bool in_global_memory, uint64_t old, uint64_t operand,
                       uint64_t replacement) {
  return type.is_float() ? updated_float(operation, type, old, operand, in_global_memory)
                         : updated_integer(operation, type, old, operand, replacement);
}

}  // namespace tpcheck::ptx
