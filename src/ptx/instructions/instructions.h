#pragma once

#include <string_view>
#include <vector>

#include "ptx/decoder.h"
#include "ptx/warp.h"

// The decoders of the opcodes, by family, and the steps that more than one family emits.
namespace tpcheck::ptx {

struct Opcode {
  std::string_view name;
  void (*decode)(Decoder&);
};
using Opcodes = std::vector<Opcode>;

Opcodes async_copy_opcodes();
Opcodes atomic_opcodes();
Opcodes bit_opcodes();
Opcodes collective_opcodes();
Opcodes compare_opcodes();
Opcodes control_opcodes();
Opcodes convert_opcodes();
Opcodes integer_opcodes();
Opcodes load_store_opcodes();
Opcodes matrix_move_opcodes();
Opcodes matrix_opcodes();
Opcodes mbarrier_opcodes();
Opcodes move_opcodes();
Opcodes packed_integer_opcodes();
Opcodes remote_opcodes();
Opcodes synchronize_opcodes();
Opcodes tensor_map_opcodes();
Opcodes warpgroup_matrix_opcodes();
// These two take precedence when the type is a float.
Opcodes approximate_opcodes();
Opcodes float_opcodes();

void decode_opcode(Decoder& d);
// Always of 64 bits.
Value special_register(Decoder& d, const Operand& operand);

// move.cpp
Value copy_of(Decoder& d, const Value& value);
// The `bits` bits at `position` of a word, extended to 32.
Value extract(Decoder& d, const Value& word, int position, int bits, bool is_signed);
Value sign_word(Decoder& d, const Value& value);
// `high << bits | low`, from the low `bits` bits of `low`.
Value pack(Decoder& d, const Value& low, const Value& high, int bits);
// The same for two or four parts, lowest first, which may fill 64 bits.
Value pack_all(Decoder& d, std::vector<Value> parts, int bits);
Value select(Decoder& d, const Value& condition, const Value& if_true, const Value& if_false);

// integer.cpp
Value add_wide(Decoder& d, const Value& a, const Value& b);
inline Value whole_address(Decoder& d, const Address& address) {
  return address.offset == 0 ? address.base : add_wide(d, address.base, d.constant(address.offset, 64));
}
// max(value, 0), of an s32.
Value rectify(Decoder& d, const Value& value);

// packed_integer.cpp
// Decodes the statement if its type is a pair of 16-bit integers.
bool decode_integer_pair(Decoder& d);

// bits.cpp
enum class Logic { And, Or, Xor };
Value logic(Decoder& d, Logic operation, const Value& a, const Value& b);
Value complement(Decoder& d, const Value& value);

// convert.cpp. `mode` is a Round, with flags.
// Element `index` of a narrow float type, as f32.
Value widen(Decoder& d, const Value& value, Scalar format, int index = 0);
Value narrow(Decoder& d, const Value& single, Scalar format, uint32_t mode);
Value flush(Decoder& d, const Value& value, const Type& type);
// Clamps an f32 or f64 to [0, 1], with NaN as 0.
Value saturate(Decoder& d, const Value& value);

// float.cpp
// 1 / x, x / y and the square root, rounded as IEEE 754 says.
void decode_rounded_root_or_quotient(Decoder& d);

// load_store.cpp
void emit_load(Decoder& d, const std::vector<Value>& results, int element_bytes, const Address& address);
void emit_store(Decoder& d, const std::vector<Value>& sources, int element_bytes, const Address& address);
void load_local(Decoder& d, const Value& result, Extent extent);
void store_local(Decoder& d, const Value& source, Extent extent);
struct Manner {
  Strength strength = Strength::Weak;
  bool releases = false;
};
// Takes the modifiers that only order accesses or steer caches.
Manner take_access_hints(Decoder& d, bool is_atomic = false);
// Whether it is `st.async` or `red.async`, which completes on an mbarrier.
bool take_async_store(Decoder& d);
// The N of `.vN`, or 1.
size_t take_vector_width(Decoder& d);

// matrix_move.cpp
// As ldmatrix, for the warpgroup's tensor cores.
void emit_operand_load(Decoder& d, const std::vector<Value>& results, const Value& address, bool transposes, bool is_b);

// synchronize.cpp
// Waits for the whole warp.
void emit_meeting(Decoder& d);

// async_copy.cpp
void emit_commit(Decoder& d, Knowledge::Stream stream);
void emit_wait(Decoder& d, Knowledge::Stream stream, int64_t remaining);

// bulk_copy.cpp and mbarrier.cpp: other forms of `cp`.
void decode_bulk_copy(Decoder& d);
void decode_arrival_of_copies(Decoder& d);

// remote.cpp
// Completes each lane's bytes on the mbarrier that is this operand.
void emit_completion(Decoder& d, size_t operand, uint32_t bytes);

}  // namespace tpcheck::ptx
