#pragma once

#include <bit>
#include <tuple>
#include <type_traits>

#include "numeric/vectorized.h"
#include "ptx/instructions/instructions.h"

// Makes an instruction from a lambda that computes one lane. The lambda's types say how rows are read and written:
// bool is a predicate, and a 64-bit type is two rows. A lambda without branches or calls becomes vectors.
namespace tpcheck::ptx {

// A 64-bit value, or two results, as separate words. That is faster where the halves do not mix much.
struct Words {
  uint32_t low;
  uint32_t high;
};

// A result that is all ones or all zeros already.
enum class Predicate : uint32_t {};

template <typename T>
inline constexpr int kBitsOf = std::is_same_v<T, bool> || std::is_same_v<T, Predicate> ? 1 : 8 * sizeof(T);

template <typename T>
constexpr Type operand_type() {
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? kF32 : kF64;
  return kBitsOf<T> == 1 ? kPred : kBitsOf<T> == 16 ? kB16 : kBitsOf<T> == 32 ? kB32 : kB64;
}

template <typename T>
class LaneReader {
 public:
  LaneReader(const Warp& warp, const Slot*& slot)
      : low_(warp.row(*slot++)), high_(sizeof(T) == 8 ? warp.row(*slot++) : low_) {}

  T operator[](int lane) const {
    if constexpr (std::is_same_v<T, Words>) {
      return {low_[lane], high_[lane]};
    } else if constexpr (sizeof(T) == 8) {
      return std::bit_cast<T>(uint64_t{high_[lane]} << 32 | low_[lane]);
    } else if constexpr (std::is_same_v<T, float>) {
      return std::bit_cast<float>(low_[lane]);
    } else {
      return static_cast<T>(low_[lane]);
    }
  }

 private:
  const Row& low_;
  const Row& high_;
};

template <typename T>
Words words_of(T value) {
  if constexpr (std::is_same_v<T, Words>) {
    return value;
  } else if constexpr (sizeof(T) == 8) {
    const auto bits = std::bit_cast<uint64_t>(value);
    return {static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32)};
  } else if constexpr (std::is_same_v<T, float>) {
    return {std::bit_cast<uint32_t>(value), 0};
  } else if constexpr (std::is_same_v<T, bool>) {
    return {value ? UINT32_MAX : 0, 0};
  } else {
    return {static_cast<uint32_t>(value), 0};
  }
}

template <typename F, typename Call = decltype(&F::operator())>
struct Lanewise;

template <typename F, typename R, typename... Arguments>
struct Lanewise<F, R (F::*)(Arguments...) const> {
  using Result = R;
  static constexpr std::array<Type, sizeof...(Arguments)> kOperandTypes = {operand_type<Arguments>()...};
  static constexpr size_t kRows = (sizeof(R) + 3) / 4 + (0 + ... + ((sizeof(Arguments) + 3) / 4));

  static void run(Warp& warp, const Instruction& instruction) {
    const Slot* slot = instruction.slots.data() + (sizeof(R) + 3) / 4;
    const std::tuple<LaneReader<Arguments>...> readers{LaneReader<Arguments>(warp, slot)...};
    Row low;
    Row high;
    for (int lane = 0; lane < kLanes; ++lane) {
      const Words words = words_of(std::apply([&](const auto&... reader) { return F()(reader[lane]...); }, readers));
      low[lane] = words.low;
      if constexpr (sizeof(R) == 8) high[lane] = words.high;
    }
    warp.write(instruction.result(0), low);
    if constexpr (sizeof(R) == 8) warp.write(instruction.result(1), high);
  }
};

// Emits `f(sources...)`, and returns the temporary that holds it.
template <typename F>
Value compute(Decoder& d, const std::vector<Value>& sources, F /*f*/) {
  const Value result = d.temporary(kBitsOf<typename Lanewise<F>::Result>);
  const Instruction& instruction = d.emit(vectorized<Lanewise<F>::run>(), {result}, sources);
  TPCHECK_ASSERT(instruction.slots.size() == Lanewise<F>::kRows);
  return result;
}

// Emits a whole statement `d, a, b...`. The lambda's last arguments are `extras`, and the others the operands.
template <typename F>
Instruction& apply(Decoder& d, F f, std::initializer_list<Value> extras = {}) {
  const size_t count = Lanewise<F>::kOperandTypes.size() - extras.size();
  d.expect_operands(count + 1);
  const Value result = d.result(0, operand_type<typename Lanewise<F>::Result>());
  std::vector<Value> sources(count);
  for (size_t i = 0; i < count; ++i) sources[i] = d.source(i + 1, Lanewise<F>::kOperandTypes[i]);
  sources.insert(sources.end(), extras);
  d.assign(result, compute(d, sources, f));
  return d.last();
}

// Calls `visit` with a value of the C++ type for an integer type of 16, 32 or 64 bits.
template <int LeastBits = 16, typename F>
void with_integer(const Decoder& d, const Type& type, F visit) {
  d.require(type.is_integer() && type.bits >= LeastBits);
  if constexpr (LeastBits == 16) {
    if (type.bits == 16) return type.is_signed() ? visit(int16_t{}) : visit(uint16_t{});
  }
  if (type.bits == 32) return type.is_signed() ? visit(int32_t{}) : visit(uint32_t{});
  return type.is_signed() ? visit(int64_t{}) : visit(uint64_t{});
}

// The same, for operations that ignore the sign and the bits above the type's.
template <int LeastBits = 16, typename F>
void with_word(const Decoder& d, const Type& type, F visit) {
  d.require(type.is_integer() && type.bits >= LeastBits);
  return type.bits == 64 ? visit(uint64_t{}) : visit(uint32_t{});
}

// The `count` sources of a statement whose operands all have one type.
inline std::vector<Value> uniform_sources(Decoder& d, const Type& type, size_t count) {
  d.expect_operands(count + 1);
  std::vector<Value> sources;
  for (size_t i = 1; i <= count; ++i) sources.push_back(d.source(i, type));
  return sources;
}

}  // namespace tpcheck::ptx
