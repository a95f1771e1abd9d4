#include "tests/checkers/rules/quantizers.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "data/encoded.h"

namespace tpcheck::test {
namespace {

using Code = ScaledCodes::Code;

double half(double x) { return round_to(single(x), Scalar::F16); }

class Quantizer {
 public:
  explicit Quantizer(Arithmetic& math) : math_(math), ties_away_(math.coin()) {}

  // Each of these replaces the values of one block.
  void operator()(const ScaledCodes& encoding, Values& block) {
    const double size = std::abs(extreme(block));
    if (encoding.code == Code::E4M3) return fp8(Scalar::E4M3, size, block);
    if (encoding.code == Code::E5M2) return fp8(Scalar::E5M2, size, block);
    const bool has_low_word = encoding.code == Code::TwoInt8;
    const double scale = scale_of(has_low_word ? std::max(size, single(1e-30)) : size, 127);
    for (double& x : block) {
      const double high = code(ratio(x, scale), -128, 127);
      const double rest = math_.f32(std::fma(-high, scale, x));
      x = scale * (high + (has_low_word ? code(ratio(rest, scale / 128), -128, 127) / 128 : 0));
    }
  }

  void operator()(BlockFormat format, Values& block) {
    switch (format) {
      case BlockFormat::Q4_0: return biased(8, block);
      case BlockFormat::Q5_0: return biased(16, block);
      case BlockFormat::Q4_1: return above_minimum(15, block);
      case BlockFormat::Q5_1: return above_minimum(31, block);
      default: break;
    }
    const bool is_half = format != BlockFormat::Q8_K;
    const double scale = scale_of(is_half ? std::abs(extreme(block)) : -extreme(block), 127);
    for (double& x : block) x = single((is_half ? half(scale) : scale) * code(ratio(x, scale), -127, 127));
  }

 private:
  double extreme(Values block) {
    if (math_.chooses()) std::reverse(block.begin(), block.end());
    return *std::max_element(block.begin(), block.end(), [](double a, double b) { return std::abs(a) < std::abs(b); });
  }

  double scale_of(double size, double limit) {
    if (!math_.chooses()) return single(math_.divide(size, limit));
    if (math_.coin() || std::abs(size) < 1e-30) return single(math_.f32(size * single(1 / limit)));
    const double inverse = math_.divide(limit, size);
    return inverse == 0 ? 0 : single(math_.divide(1, inverse));
  }

  double ratio(double x, double scale) {
    if (scale == 0) return 0;
    return math_.coin() ? math_.divide(x, scale) : math_.f32(x * math_.divide(1, scale));
  }

  // As CUDA converts: NaN gives zero.
  double code(double ratio, double least, double greatest) const {
    return std::isnan(ratio) ? 0 : std::clamp(ties_away_ ? std::round(ratio) : std::rint(ratio), least, greatest);
  }

  void biased(double bias, Values& block) {
    const double scale = scale_of(-extreme(block), bias);
    for (double& x : block) {
      const double stored = code(std::floor(math_.f32(ratio(x, scale) + (bias + 0.5))), 0, 2 * bias - 1);
      x = half(scale) * (stored - bias);
    }
  }

  void above_minimum(double limit, Values& block) {
    const double least = *std::min_element(block.begin(), block.end());
    const double scale = scale_of(math_.f32(*std::max_element(block.begin(), block.end()) - least), limit);
    for (double& x : block) x = single(half(scale) * code(ratio(math_.f32(x - least), scale), 0, limit) + half(least));
  }

  void fp8(Scalar type, double size, Values& block) {
    const double scale = size == 0 ? 1 : std::max(scale_of(size, format_of(type).highest), 0x1p-126);
    for (double& x : block) x = scale * round_to(ratio(x, scale), type, Direction::Nearest, true);
  }

  Arithmetic& math_;
  bool ties_away_;
};

// Equal for the elements that share a scale.
Shape block_of(const Encoding& encoding, Shape place) {
  const auto* format = std::get_if<BlockFormat>(&encoding);
  const ScaledCodes tile = format ? ScaledCodes{.columns = layout_of(*format).values} : std::get<ScaledCodes>(encoding);
  if (tile.rows == ScaledCodes::kWholeTensor) return {};
  const auto shorten = [](int64_t& index, int64_t length) {
    index = length == ScaledCodes::kWholeAxis ? 0 : index / length;
  };
  shorten(place.back(), tile.columns);
  if (place.size() > 1) shorten(place.end()[-2], tile.rows);
  return place;
}

}  // namespace

Values emulate_quantizer(const Encoding& encoding, const Shape& shape, const Values& values, Arithmetic& math) {
  const auto is_finite = [](double x) { return std::isfinite(single(x)); };
  // tpcheck's own quantizers are ggml's, bit for bit.
  if (encoding == Encoding(BlockFormat::MXFP4) || encoding == Encoding(BlockFormat::NVFP4) || math.coin())
    return values_of(quantized(encoding, Tensor::rounded(Scalar::F32, shape, values), {math.coin()}));
  Values result(values.size(), kNaN);
  std::map<Shape, std::vector<int64_t>> blocks;
  for (int64_t i = 0; i < std::ssize(values); ++i) blocks[block_of(encoding, coordinates(shape, i))].push_back(i);
  Quantizer quantizer(math);
  for (const auto& entry : blocks) {
    Values block;
    for (const int64_t i : entry.second) block.push_back(values[i]);
    if (!std::all_of(block.begin(), block.end(), is_finite)) continue;
    std::visit([&](const auto& form) { quantizer(form, block); }, encoding);
    for (size_t i = 0; i < block.size(); ++i) result[entry.second[i]] = block[i];
  }
  return result;
}

}  // namespace tpcheck::test
