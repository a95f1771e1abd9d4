#include "numeric/decode_rows.h"

#include "numeric/lane_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numeric/decode_rows.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<uint16_t, decltype(kDoubles)> kHalves;
constexpr hn::Rebind<uint32_t, decltype(kDoubles)> kSingles;
constexpr hn::Rebind<float, decltype(kDoubles)> kFloats;

HWY_INLINE auto halves_at(Place at, const std::byte* bytes) {
  return at.read(reinterpret_cast<const uint16_t*>(bytes),
                 [](const uint16_t* halves) { return hn::PromoteTo(kSingles, hn::LoadU(kHalves, halves)); });
}

// In a double's place, the fields of a normal f16 are its value times 2^-1008. A subnormal one counts steps of 2^-24.
HWY_INLINE Reals from_f16(Words bits) {
  const Words field = hn::And(bits, words(0x7fff));
  const Reals count = from_integers(field);
  const Reals normal = from_bits(hn::Add(hn::ShiftLeft<42>(field), words(uint64_t{1008} << 52)));
  const Reals special = choose(count == 0x7c00, kInfinity, kNaN);
  const Reals size = choose(count < 0x400, count * 0x1p-24, choose(count < 0x7c00, normal, special));
  return from_bits(hn::Or(bits_of(size), hn::ShiftLeft<48>(hn::Xor(bits, field))));
}

void decode_in_lanes(Scalar type, const std::byte* bytes, std::span<double> values) {
  const auto fill = [&](const auto& decoded) {
    for_each_place(std::ssize(values), [=, out = values.data()](Place at) { at.put(decoded(at), out); });
  };
  if (type == Scalar::F32) return fill([=](Place at) { return at(reinterpret_cast<const float*>(bytes)); });
  if (type == Scalar::F16) return fill([=](Place at) { return from_f16(hn::PromoteTo(kWords, halves_at(at, bytes))); });
  fill([=](Place at) {
    return Reals(hn::PromoteTo(kDoubles, hn::BitCast(kFloats, hn::ShiftLeft<16>(halves_at(at, bytes)))));
  });
}

}  // namespace
}  // namespace tpcheck::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck {

HWY_EXPORT(decode_in_lanes);

void decode_each(Scalar type, const std::byte* bytes, std::span<double> values) {
  const int width = format_of(type).bytes;
  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes) % width == 0;
  if (is_aligned && (type == Scalar::F32 || type == Scalar::F16 || type == Scalar::BF16))
    return HWY_DYNAMIC_DISPATCH(decode_in_lanes)(type, bytes, values);
  const auto as = [&]<class Word>(Word word) {
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&word, bytes + i * sizeof word, sizeof word);
      values[i] = decode(word, type);
    }
  };
  width == 1 ? as(uint8_t{}) : width == 2 ? as(uint16_t{}) : width == 4 ? as(uint32_t{}) : as(uint64_t{});
}

}  // namespace tpcheck
#endif
