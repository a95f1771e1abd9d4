#include "checkers/witness/block_patterns.h"

#include <algorithm>
#include <cmath>

#include "program/block_values.h"

namespace tpcheck {
namespace {

// Makes one block of a pattern that is about scales and codes.
class BlockFiller {
 public:
  BlockFiller(const ValidBlocks& valid, Random& random)
      : valid_(valid), coding_(valid.coding()), range_(valid.range()), random_(random) {}

  // The largest scale there is, of either sign, with the codes nearest to `value()`.
  template <class Value>
  BlockFields extreme(Value value) {
    fields_ = widest_scales(valid_, sign());
    set_codes([&](int) { return value(); });
    return valid_.finished(fields_);
  }

  // One power of two divides every value of the tensor, so that sums are exact. With `small`, the multipliers and codes
  // are small and the values are too; otherwise they use all their bits.
  BlockFields exact(bool small) {
    const double centre = std::clamp(0.0, range_.lo, range_.hi);
    const double room = centre == 0 && coding_.counts == 0 ? std::min(range_.hi, -range_.lo) : range_.hi - range_.lo;
    const double widest =
        small ? std::min(2.0, std::abs(valid_.widest_multiplier())) : std::abs(valid_.widest_multiplier());
    const double span = 2 * widest * (coding_.greatest_code - coding_.least_code);
    const double step = power_of_two(std::clamp(exponent_of(room / span), -128, 0));
    const double direction = coding_.counts == 0 || (range_.lo < centre && centre < range_.hi) ? sign()
                             : centre == range_.lo                                             ? 1
                                                                                               : -1;
    if (small) {
      valid_.set_multipliers(
          each_group([&] { return sign() < 0 && valid_.widest_multiplier() < 0 ? -1.0 : 1.0 + below(2); }), fields_);
    } else {
      draw_multipliers();
    }
    valid_.set_bases({}, fields_);
    if (coding_.counts != 0) try_minimum(-direction * step, small ? 4 : 64);
    valid_.set_scale(direction * step, fields_);
    if (small) {
      // A codebook's least levels are far from 1.
      set_codes([&](int group) {
        const double code = coding_.counts != 0 ? below(4) : below(7) - 3;
        return coding_.group_scale(fields_, group) * code *
                   (coding_.code_kind == BlockCoding::Code::NonLinear ? 8 : 1) -
               coding_.group_offset(fields_, group);
      });
    } else {
      valid_.draw_codes(random_, fields_);
    }
    return valid_.finished(fields_);
  }

  // Random codes, with a scale and a minimum some binades below those of a random block.
  BlockFields of_any_magnitude() {
    fields_ = valid_.draw(random_);
    const double factor = power_of_two(-below(below(2) == 0 ? 8 : binades()));
    int group = 0;
    valid_.set_bases(each_group([&] { return -coding_.group_offset(fields_, group++) * factor; }), fields_);
    valid_.set_scale(coding_.scale(fields_.scale) * factor, fields_);
    return valid_.finished(fields_);
  }

  // Random codes, with a scale that is subnormal or just above.
  BlockFields tiny() {
    const bool has_narrow_range =
        coding_.scale_kind == BlockCoding::Scale::F16 || coding_.scale_kind == BlockCoding::Scale::One;
    const double least_normal = has_narrow_range ? 0x1p-14 : 0x1p-126;
    const auto near_subnormal = [&] { return sign() * least_normal * power_of_two(2 - below(11)) * random_.uniform(); };
    fields_ = valid_.draw(random_);
    valid_.set_bases(each_group(near_subnormal), fields_);
    valid_.set_scale(near_subnormal(), fields_);
    return valid_.finished(fields_);
  }

  // A zero scale of either sign under random codes, or zero codes under a random scale.
  BlockFields zeros() {
    fields_ = valid_.draw(random_);
    valid_.set_bases({}, fields_);
    const bool has_zero_code = coding_.codebook == nullptr && coding_.code_kind != BlockCoding::Code::NonLinear &&
                               coding_.code_kind != BlockCoding::Code::Sign;
    const bool by_codes = has_zero_code && (below(2) == 0 || coding_.scale_kind == BlockCoding::Scale::PowerOfTwo);
    valid_.set_scale(by_codes ? coding_.scale(fields_.scale) : sign() * 0.0, fields_);
    if (by_codes) set_codes([](int) { return 0; });
    return valid_.finished(fields_);
  }

 private:
  int below(int count) { return static_cast<int>(random_.below(count)); }
  double sign() { return below(2) == 0 ? 1 : -1; }
  int binades() const {
    return coding_.scale_kind == BlockCoding::Scale::F16   ? 40
           : coding_.scale_kind == BlockCoding::Scale::One ? 18
                                                           : 250;
  }

  template <class Value>
  ValidBlocks::PerGroup each_group(Value value) const {
    ValidBlocks::PerGroup result{};
    std::generate_n(result.begin(), coding_.groups(), value);
    return result;
  }

  // `value(group)` gives what each value should be.
  template <class Value>
  void set_codes(Value value) {
    std::array<float, kMaxBlockValues> wanted{};
    for (int i = 0; i < coding_.values; ++i) wanted[i] = static_cast<float>(value(i / coding_.group_length));
    valid_.set_codes(wanted, fields_);
  }

  void draw_multipliers() {
    for (int group = 0; group < coding_.groups(); ++group) fields_.multipliers[group] = below(coding_.multipliers);
  }

  // Bases that are multiples of `unit` below `limit`, if the range has room for them. The scale is still zero.
  void try_minimum(double unit, int limit) {
    BlockFields trial = fields_;
    trial.minimum = encode(
        round_to(coding_.counts == 1 ? unit * below(std::min(limit, coding_.codes)) : -unit, Scalar::F16), Scalar::F16);
    for (uint8_t& count : trial.counts) count = below(std::min(limit, coding_.counts));
    if (!valid_.escape(trial)) fields_ = trial;
  }

  const ValidBlocks& valid_;
  const BlockCoding& coding_;
  Range range_;
  Random& random_;
  BlockFields fields_;
};

// Zeros, except for one group of each row.
Tensor one_group_a_row(const ValidBlocks& valid, const Shape& shape, Random random) {
  const BlockCoding& coding = valid.coding();
  const int64_t groups = shape.back() / coding.group_length;
  const uint64_t seed = random.bits();
  return make_blocks(valid.format(), shape, random, [&](int64_t block, Random& own) {
    const int64_t first = block * coding.groups();
    const int64_t chosen = Random(seed, {}, first / groups).below(groups) - first % groups;
    if (chosen < 0 || chosen >= coding.groups()) return BlockFiller(valid, own).zeros();
    std::array<float, kMaxBlockValues> values{};
    std::generate_n(&values[chosen * coding.group_length], coding.group_length,
                    [&] { return static_cast<float>(std::lerp(valid.range().lo, valid.range().hi, own.uniform())); });
    return valid.fit(std::span(values).first(coding.values));
  });
}

Tensor fitted(const ValidBlocks& valid, const Tensor& values) {
  const int length = valid.coding().values;
  return make_blocks(valid.format(), values.shape(), Random(0), [&](int64_t block, Random&) {
    return valid.fit(
        {reinterpret_cast<const float*>(values.bytes().data()) + block * length, static_cast<size_t>(length)});
  });
}

}  // namespace

BlockFields widest_scales(const ValidBlocks& valid, double direction) {
  BlockFields fields;
  ValidBlocks::PerGroup wanted{};
  wanted.fill(valid.widest_multiplier());
  valid.set_multipliers(wanted, fields);
  wanted.fill(direction > 0 ? valid.range().lo : valid.range().hi);
  valid.set_bases(wanted, fields);
  valid.set_scale(direction * kInfinity, fields);
  return fields;
}

// The scale's sign puts the widest code, or the minimum, at that end.
Tensor largest_values(const ValidBlocks& valid, const Shape& shape) {
  const Range range = valid.range();
  const bool is_low = -range.lo > range.hi;
  const bool turns = valid.coding().counts == 0 &&
                     valid.widest_multiplier() * (valid.coding().least_code + valid.coding().greatest_code) > 0;
  BlockFields fields = widest_scales(valid, is_low != turns ? 1 : -1);
  std::array<float, kMaxBlockValues> wanted{};
  wanted.fill(static_cast<float>(is_low ? range.lo : range.hi));
  valid.set_codes(wanted, fields);
  fields = valid.finished(fields);
  return make_blocks(valid.format(), shape, Random(0), [&](int64_t, Random&) { return fields; });
}

Tensor fill_blocks(Pattern pattern, BlockFormat format, const Shape& shape, Range range, Random random) {
  const ValidBlocks valid(format, range);
  TPCHECK_ASSERT(valid.exist());
  const double lo = valid.range().lo;
  const double hi = valid.range().hi;
  const auto each = [&](const std::function<BlockFields(BlockFiller, Random&)>& block) {
    return make_blocks(format, shape, random, [&](int64_t, Random& own) { return block({valid, own}, own); });
  };
  switch (pattern) {
    case Pattern::Small:
    case Pattern::Minute:
    case Pattern::Uniform: return each([&](BlockFiller, Random& own) { return valid.draw(own); });
    case Pattern::SmallIntegers: return each([](BlockFiller filler, Random&) { return filler.exact(true); });
    case Pattern::Ties: return each([](BlockFiller filler, Random&) { return filler.exact(false); });
    case Pattern::Magnitudes: return each([](BlockFiller filler, Random&) { return filler.of_any_magnitude(); });
    case Pattern::Tiny: return each([](BlockFiller filler, Random&) { return filler.tiny(); });
    case Pattern::Zeros: return each([](BlockFiller filler, Random&) { return filler.zeros(); });
    case Pattern::Highest: return each([&](BlockFiller filler, Random&) { return filler.extreme([&] { return hi; }); });
    case Pattern::Lowest: return each([&](BlockFiller filler, Random&) { return filler.extreme([&] { return lo; }); });
    case Pattern::Ends:
      return each(
          [&](BlockFiller filler, Random& own) { return filler.extreme([&] { return own.below(2) == 0 ? lo : hi; }); });
    case Pattern::Sparse: return one_group_a_row(valid, shape, random);
    default: return fitted(valid, fill(pattern, Scalar::F32, shape, valid.range(), random));
  }
}

Tensor fill_one_run_a_row(BlockFormat format, const Shape& shape, Range range, int64_t first_run, Random random) {
  const ValidBlocks valid(format, range);
  return fitted(valid, fill_one_run_a_row(Scalar::F32, shape, valid.range(), first_run, random));
}

}  // namespace tpcheck
