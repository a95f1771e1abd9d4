#include "program/valid_blocks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/block_quantizers.h"
#include "numeric/block_packing.h"

namespace tpcheck {
namespace {

using Scale = BlockCoding::Scale;
using Signs = BlockCoding::Signs;

constexpr double kLargestHalf = format_of(Scalar::F16).highest;
constexpr double kLargestFloat = format_of(Scalar::F32).highest;

double largest_stored_scale(Scale kind) {
  if (kind == Scale::One) return 1;
  return kind == Scale::F16 ? kLargestHalf : kLargestFloat;
}

int largest_count(const BlockCoding& coding) { return coding.counts == 1 ? 1 : std::max(coding.counts - 1, 0); }

template <class Numbers>
double widest(const Numbers& numbers) {
  return *std::max_element(numbers.begin(), numbers.end(), [](auto a, auto b) { return std::abs(a) < std::abs(b); });
}

// A search outward from all the entries at once, by steps of one rank in one place.
std::vector<uint16_t> nearest_entries(const Codebook& book) {
  constexpr uint16_t kUnreached = 0xffff;
  const int base = static_cast<int>(book.levels.size());
  int count = 1;
  for (int i = 0; i < book.width; ++i) count *= base;
  std::vector<uint16_t> nearest(count, kUnreached);
  std::vector<int> reached;
  const auto reach = [&](int number, int entry) {
    if (nearest[number] != kUnreached) return;
    nearest[number] = entry;
    reached.push_back(number);
  };
  for (int entry = 0; entry < book.size(); ++entry) reach(book.numbers[entry], entry);
  for (int next = 0; next < count; ++next) {
    const int number = reached[next];
    for (int place = 1; place < count; place *= base) {
      if (number / place % base > 0) reach(number - place, nearest[number]);
      if (number / place % base < base - 1) reach(number + place, nearest[number]);
    }
  }
  return nearest;
}

}  // namespace

ValidBlocks::ValidBlocks(BlockFormat format, Range range) : format_(format), coding_(coding_of(format)) {
  const float delta = coding_.signs == Signs::Delta ? BlockCoding::kDelta : 0;
  end_levels_ = {static_cast<float>(coding_.least_code) - delta, static_cast<float>(coding_.greatest_code) + delta};

  for (int stored = 0; stored < coding_.multipliers; ++stored)
    multipliers_.emplace_back(coding_.multiplier(stored), stored);
  std::sort(multipliers_.begin(), multipliers_.end());
  widest_multiplier_ = widest(std::array{multipliers_.front().first, multipliers_.back().first});

  const double reach = std::abs(largest_stored_scale(coding_.scale_kind) * widest_multiplier_ * widest(end_levels_)) +
                       kLargestHalf * largest_count(coding_);
  const double limit = round_to(reach, Scalar::F32, Direction::Up, true);
  range_ = {std::max(range.lo, -limit), std::min(range.hi, limit)};

  std::vector<int8_t> levels(coding_.codes);
  for (int stored = 0; stored < coding_.codes; ++stored) levels[stored] = coding_.code(stored);
  if (coding_.codebook != nullptr) {
    levels = coding_.codebook().levels;
    nearest_entries_ = nearest_entries(coding_.codebook());
  }
  for (int half = 0; half < std::ssize(nearest_codes_); ++half) {
    const auto nearer = [x = half / 2.0 - 127.75](int a, int b) { return std::abs(a - x) < std::abs(b - x); };
    nearest_codes_[half] = std::min_element(levels.begin(), levels.end(), nearer) - levels.begin();
  }
}

bool ValidBlocks::exist() const {
  BlockFields fields;
  return range_.lo <= range_.hi && set_bases({}, fields) && !escape(fields);
}

// Rounding is monotonic, so the extreme codes decide.
std::optional<float> ValidBlocks::escape(const BlockFields& fields) const {
  for (int group = 0; group < coding_.groups(); ++group) {
    for (const float level : end_levels_) {
      const float value = coding_.group_scale(fields, group) * level - coding_.group_offset(fields, group);
      if (!holds(value)) return value;
    }
  }
  return std::nullopt;
}

void ValidBlocks::set_multipliers(const PerGroup& wanted, BlockFields& fields) const {
  for (int group = 0; group < coding_.groups(); ++group) {
    const double x = wanted[group];
    auto found = std::lower_bound(multipliers_.begin(), multipliers_.end() - 1, std::pair<double, uint8_t>(x, 0));
    if (found != multipliers_.begin() && x - found[-1].first < found->first - x) --found;
    fields.multipliers[group] = found->second;
  }
}

bool ValidBlocks::set_bases(PerGroup wanted, BlockFields& fields) const {
  if (coding_.counts == 0) return true;
  const std::span<double> bases(wanted.data(), coding_.groups());
  for (double& base : bases) base = std::clamp(base, range_.lo, range_.hi);
  const double extreme = widest(bases);
  // If some multiple of a minimum is in the range, then so is that of a neighbour of `extreme / count`.
  for (int count = largest_count(coding_); count > 0; --count) {
    for (const Direction direction : {Direction::Nearest, Direction::Down, Direction::Up}) {
      const double unit = round_to(extreme / count, Scalar::F16, direction, true);
      if (!holds(unit * count)) continue;
      fields.minimum = encode(coding_.counts == 1 ? unit : 0 - unit, Scalar::F16);
      for (int group = 0; group < coding_.groups() && unit != 0 && coding_.counts > 1; ++group) {
        uint8_t& own = fields.counts[group];
        own = static_cast<uint8_t>(std::clamp<double>(std::rint(bases[group] / unit), 0, count));
        while (!holds(unit * own)) ++own;
      }
      return true;
    }
  }
  return false;
}

double ValidBlocks::largest_scale(const BlockFields& fields, double direction) const {
  double largest = largest_stored_scale(coding_.scale_kind);
  for (int group = 0; group < coding_.groups(); ++group) {
    const double base = -coding_.group_offset(fields, group);
    for (const float level : end_levels_) {
      const double step = std::copysign(1.0, direction) * coding_.multiplier(fields.multipliers[group]) * level;
      if (step != 0) largest = std::min(largest, ((step > 0 ? range_.hi : range_.lo) - base) / step);
    }
  }
  return std::copysign(largest, direction);
}

void ValidBlocks::set_scale(double wanted, BlockFields& fields) const {
  const double size = std::min(std::abs(wanted), std::abs(largest_scale(fields, wanted)));
  if (coding_.scale_kind == Scale::PowerOfTwo) {
    fields.scale = std::clamp(exponent_of(size) + 128, 0, 254);
  } else if (coding_.scale_kind == Scale::One) {
    for (int group = 0; group < coding_.groups(); ++group) {
      uint8_t& stored = fields.multipliers[group];
      const double product = size * coding_.multiplier(stored);
      while (coding_.multiplier(stored) > product) --stored;
    }
  } else {
    const Scalar type = coding_.scale_kind == Scale::F16 ? Scalar::F16 : Scalar::F32;
    fields.scale = encode(std::copysign(round_to(size, type), wanted), type);
    // It may have been rounded up.
    while (coding_.scale(fields.scale) != 0 && escape(fields)) --fields.scale;
  }
}

uint8_t ValidBlocks::nearest_code(float level) const {
  return nearest_codes_[static_cast<int>(std::clamp(2 * level + 256, 0.0F, 511.0F))];
}

void ValidBlocks::set_codes(std::span<const float> wanted, BlockFields& fields) const {
  std::array<float, kMaxBlockValues> levels{};
  for (int group = 0; group < coding_.groups(); ++group) {
    const float scale = coding_.group_scale(fields, group);
    const float offset = coding_.group_offset(fields, group);
    for (int i = group * coding_.group_length; i < (group + 1) * coding_.group_length && scale != 0; ++i)
      levels[i] = (wanted[i] + offset) / scale;
  }
  if (coding_.codebook != nullptr) return set_entries(levels, fields);
  for (int i = 0; i < coding_.values; ++i) fields.codes[i] = nearest_code(levels[i]);
}

void ValidBlocks::set_entries(std::span<float> levels, BlockFields& fields) const {
  const int length = coding_.signs == Signs::Delta ? coding_.delta_length : 8;
  for (int first = 0; first < coding_.values; first += length) {
    const std::span<float> run = levels.subspan(first, length);
    uint8_t& signs = fields.signs[first / length];
    if (coding_.signs == Signs::Delta) {
      signs = std::accumulate(run.begin(), run.end(), 0.0F) < 0 ? 1 : 0;
      for (float& level : run) level -= coding_.delta(fields, first);
      continue;
    }
    signs = 0;
    for (int i = 0; i < length; ++i) {
      if (run[i] < 0) signs |= 1 << i;
      run[i] = std::abs(run[i]);
    }
    if (coding_.signs != Signs::Even) continue;
    if (std::popcount(signs) % 2 != 0) signs ^= 1 << (std::min_element(run.begin(), run.end()) - run.begin());
    signs &= 0x7f;
  }
  const Codebook& book = coding_.codebook();
  for (int entry = 0; entry < coding_.values / book.width; ++entry) {
    size_t number = 0;
    for (int i = book.width; i-- > 0;)
      number = number * book.levels.size() + nearest_code(levels[entry * book.width + i]);
    fields.entries[entry] = nearest_entries_[number];
  }
}

void ValidBlocks::draw_codes(Random& random, BlockFields& fields) const {
  // Four draws below `count` from each 64 bits.
  const auto draw_all = [&](auto& items, int length, int count) {
    uint64_t bits = 0;
    for (int i = 0; i < length; ++i, bits >>= 16) {
      if (i % 4 == 0) bits = random.bits();
      items[i] = (bits & 0xffff) * count >> 16;
    }
  };
  if (coding_.codebook == nullptr) return draw_all(fields.codes, coding_.values, coding_.codes);
  draw_all(fields.entries, coding_.values / coding_.codebook().width, coding_.codebook().size());
  draw_all(fields.signs, coding_.values / 8,
           coding_.signs == Signs::Delta  ? 2
           : coding_.signs == Signs::Even ? 128
                                          : 256);
}

BlockFields ValidBlocks::finished(BlockFields fields) const {
  set_block_sums(format_, coding_.scale(fields.scale), fields);
  while (std::isinf(float_of_half(fields.sum))) {
    set_scale(coding_.scale(fields.scale) / 2, fields);
    set_block_sums(format_, coding_.scale(fields.scale), fields);
  }
  return fields;
}

BlockFields ValidBlocks::draw(Random& random) const {
  BlockFields fields;
  const double direction = random.below(2) == 0 ? 1 : -1;
  PerGroup wanted{};
  const auto each_group = [&](const auto& value) { std::generate_n(wanted.begin(), coding_.groups(), value); };
  if (coding_.multipliers > 1) {
    each_group([&] { return std::lerp(multipliers_.front().first, multipliers_.back().first, random.uniform()); });
    set_multipliers(wanted, fields);
  }
  if (coding_.counts != 0) {
    // The codes run from the base toward the far end, so the bases lie in the near half.
    const double limit = kLargestHalf * largest_count(coding_);
    const double near = std::clamp(direction > 0 ? range_.lo : range_.hi, -limit, limit);
    const double middle = std::clamp(std::midpoint(range_.lo, range_.hi), -limit, limit);
    each_group([&] { return std::lerp(near, middle, random.uniform()); });
    set_bases(wanted, fields);
  }
  set_scale(largest_scale(fields, direction) * (1 - random.uniform()), fields);
  draw_codes(random, fields);
  return finished(fields);
}

BlockFields ValidBlocks::fit(std::span<const float> values) const {
  BlockFields fields;
  const auto group_values = [&](int group) {
    return values.subspan(group * coding_.group_length, coding_.group_length);
  };
  PerGroup wanted{};
  if (coding_.counts != 0) {
    // The bases of a block have one sign.
    const bool has_negative = *std::min_element(values.begin(), values.end()) < 0;
    for (int group = 0; group < coding_.groups(); ++group) {
      const std::span<const float> own = group_values(group);
      wanted[group] = std::min<double>(*std::min_element(own.begin(), own.end()), has_negative ? 0 : kInfinity);
    }
    set_bases(wanted, fields);
  }
  // Where a group's scale may be negative, its extreme value takes the least code.
  const bool is_signed = coding_.groups() == 1 || widest_multiplier_ < 0;
  for (int group = 0; group < coding_.groups(); ++group) {
    const std::span<const float> own = group_values(group);
    if (coding_.counts != 0) {
      const double top = *std::max_element(own.begin(), own.end());
      wanted[group] = std::max(top + coding_.group_offset(fields, group), 0.0) / end_levels_[1];
    } else {
      wanted[group] = (is_signed ? widest(own) : -std::abs(widest(own))) / end_levels_[0];
    }
  }
  const double scale = widest(wanted) / widest_multiplier_;
  for (double& step : wanted) step = scale != 0 ? step / scale : 0;
  set_multipliers(wanted, fields);
  set_scale(scale + 0.0, fields);
  set_codes(values, fields);

  for (int round = 0; round < 2 && coding_.scale_kind == Scale::F16; ++round) {
    std::array<int8_t, kMaxBlockValues> codes{};
    block_codes(format_, fields, codes.data());
    double product = 0;
    double square = 0;
    for (int group = 0; group < coding_.groups(); ++group) {
      const double multiplier = coding_.multiplier(fields.multipliers[group]);
      const double offset = coding_.group_offset(fields, group);
      for (int i = group * coding_.group_length; i < (group + 1) * coding_.group_length; ++i) {
        const double step = multiplier * (static_cast<float>(codes[i]) + coding_.delta(fields, i));
        product += step * (values[i] + offset);
        square += step * step;
      }
    }
    if (product == 0) break;
    set_scale(product / square, fields);
    set_codes(values, fields);
  }
  return finished(fields);
}

}  // namespace tpcheck
