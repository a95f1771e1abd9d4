#pragma once

#include "ptx/decoder.h"

// The arithmetic of atomic operations and of bulk reductions.
namespace tpcheck::ptx {

enum class AtomicOperation : uint8_t { Add, Min, Max, And, Or, Xor, Increment, Decrement, Exchange, CompareAndSwap };

AtomicOperation take_atomic_operation(Decoder& d);

// The operands have no bits above the type's. Only a compare-and-swap reads `replacement`.
uint64_t atomic_update(AtomicOperation operation, const Type& type, bool in_global_memory, uint64_t old,
                       uint64_t operand, uint64_t replacement = 0);

}  // namespace tpcheck::ptx
