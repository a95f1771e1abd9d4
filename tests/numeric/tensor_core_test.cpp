#include "numeric/tensor_core.h"

#include <rapidcheck.h>

#include <cmath>

#include "numeric/random.h"
#include "numeric/tensor_core_tile.h"
#include "numeric/vectorized.h"
#include "tests/support/recorded_dots.h"

namespace tpcheck::test {
namespace {

TEST_CASE("the tensor-core model gives the bits that GPUs gave", "[tensor_core]") {
  size_t matched = 0;
  const std::vector<Recording> all = recordings();
  for (const Recording& recording : all) {
    const TensorCore unit =
        tensor_core(recording.generation, recording.instruction, recording.input, recording.input, recording.output);
    for (const RecordedDot& dot : recording.dots)
      matched += encode(tensor_core_dot(unit, dot.a, dot.b, dot.c), recording.output) == dot.d;
  }
  if (!all.empty()) CHECK(matched == 80000);
}

TEST_CASE("the tensor-core model truncates each term, and treats the edges as published", "[tensor_core]") {
  const auto dot = [](Generation generation, Scalar input, const std::vector<double>& a, const std::vector<double>& b,
                      double c) {
    return tensor_core_dot(tensor_core(generation, MatrixInstruction::Mma, input, input, Scalar::F32), a, b, c);
  };
  // In units of 2^-23 the small terms are 1.75, 3, -0.75 and 3.5. They truncate to a sum of 7, and that to 6.
  CHECK(dot(Generation::Volta, Scalar::F16, {1.5, 0x1.cp-12, 0x1.8p-11, -0x1.8p-13}, {1.5, 0x1p-11, 0x1p-11, 0x1p-11},
            0x1.cp-22) == 2.25 + 6 * 0x1p-23);
  CHECK(dot(Generation::Ampere, Scalar::BF16, {0x1p100, 0x1p100}, {0x1p100, -0x1p100}, 0) == 0);
  CHECK(dot(Generation::Ampere, Scalar::BF16, {0x1p64}, {0x1p64}, 0) == kInfinity);
  CHECK(dot(Generation::Hopper, Scalar::BF16, {0x1p-70}, {0x1p-70}, 0) == 0x1p-140);
  CHECK(std::isnan(dot(Generation::Hopper, Scalar::F16, {kInfinity}, {0}, 1)));
  CHECK_FALSE(std::signbit(dot(Generation::Hopper, Scalar::F16, {-0.0}, {1}, -0.0)));
}

// Values of `type` around one exponent, or anywhere in its range, or all as large as their exponent allows, or zeros.
class Values {
 public:
  Values(Random& random, Scalar type) : random_(random), type_(type), kind_(random.below(6)), centre_(any_exponent()) {}

  float draw() {
    if (kind_ == 0) return static_cast<float>(round_to(1.9999999, type_, Direction::TowardZero));
    if (kind_ == 5) return random_.below(2) == 0 ? 0.0F : -0.0F;
    if (kind_ == 1 && random_.below(40) == 0) return static_cast<float>(round_to(random_.normal() * kInfinity, type_));
    if (random_.below(8) == 0) return kind_ == 1 && random_.below(30) == 0 ? NAN : 0;
    const int exponent = kind_ == 2 ? any_exponent() : kind_ == 3 ? centre_ : 0;
    return static_cast<float>(round_to(std::ldexp(random_.normal(), exponent), type_, Direction::Nearest, true));
  }

 private:
  int any_exponent() {
    const int least = format_of(type_).min_exponent - format_of(type_).precision;
    return least + static_cast<int>(random_.below(exponent_of(format_of(type_).highest) + 1 - least));
  }

  Random& random_;
  Scalar type_;
  int64_t kind_;
  int centre_;
};

void check_tile(const TensorCore& unit, int depth, Random& random) {
  TensorTile tile = {.depth = depth};
  const auto fill = [&](auto& values, Scalar type) {
    Values source(random, type);
    for (float& x : values) x = source.draw();
  };
  // A split unit computes in f16, but its inputs are fp8.
  fill(tile.a, unit.split ? Scalar::E4M3 : unit.a);
  fill(tile.b, unit.split ? Scalar::E5M2 : unit.b);
  fill(tile.c, unit.output);
  // Kernels pad A with rows of zeros.
  const auto rows = static_cast<size_t>(random.below(2) == 0 ? TensorTile::kRows : random.below(7));
  for (size_t i = 0; i < tile.a.size(); ++i) tile.a[i] = i % TensorTile::kRows < rows ? tile.a[i] : 0;
  std::vector<uint64_t> expected;
  for (size_t i = 0; i < tile.c.size(); ++i) {
    std::vector<double> a(depth);
    std::vector<double> b(depth);
    for (int k = 0; k < depth; ++k) {
      a[k] = tile.a[k * TensorTile::kRows + i % TensorTile::kRows];
      b[k] = tile.b[k * TensorTile::kColumns + i / TensorTile::kRows];
    }
    expected.push_back(encode(tensor_core_dot(unit, a, b, tile.c[i]), Scalar::F32));
  }
  OperandExponents<TensorTile::kRows> of_a = {};
  for (const VectorWidth width : {VectorWidth::Portable, VectorWidth::Avx2, VectorWidth::Avx512}) {
    limit_vector_width(width);
    TensorTile result = tile;
    width == VectorWidth::Avx2 ? tensor_core_multiply(unit, result) : tensor_core_multiply(unit, result, of_a);
    for (size_t i = 0; i < expected.size(); ++i) RC_ASSERT(encode(result.c[i], Scalar::F32) == expected[i]);
  }
}

TEST_CASE("tiles in vectors equal the scalar model at every width", "[tensor_core]") {
  REQUIRE(rc::check([](uint64_t seed) {
    Random random(seed);
    for (const Generation generation : {Generation::Ada, Generation::Hopper}) {
      for (const Scalar input : {Scalar::F16, Scalar::BF16, Scalar::TF32, Scalar::E4M3, Scalar::E5M2}) {
        for (const Scalar output : {Scalar::F32, Scalar::F16}) {
          if (output == Scalar::F16 && format_of(input).min_exponent < -14) continue;
          const int depth = (16 << random.below(2)) / format_of(input).bytes;
          const bool by_warpgroup = generation == Generation::Hopper && random.below(2) == 0;
          const MatrixInstruction instruction = by_warpgroup ? MatrixInstruction::Wgmma : MatrixInstruction::Mma;
          check_tile(tensor_core(generation, instruction, input, input, output), depth, random);
        }
      }
    }
  }));
}

}  // namespace
}  // namespace tpcheck::test
