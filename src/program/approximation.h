#pragma once

#include <array>
#include <string_view>

#include "program/program.h"

namespace tpcheck {

// An instruction of 16 bits that `allow NAME` permits. Its packed x2 form goes with it.
struct HalfApproximation {
  enum class Of : uint8_t { Exp2, Tanh };
  std::string_view name;
  Approximation approximation;
  Of function;
  Scalar type;
  double error;  // From the PTX ISA: relative for ex2, and absolute for tanh.
};

inline constexpr auto kHalfApproximations = std::to_array<HalfApproximation>({
    {"ex2.approx.f16", Approximation::Exp2F16, HalfApproximation::Of::Exp2, Scalar::F16, 1.0467e-3},  // 2^-9.9
    {"ex2.approx.bf16", Approximation::Exp2Bf16, HalfApproximation::Of::Exp2, Scalar::BF16, 0x1p-7},
    {"tanh.approx.f16", Approximation::TanhF16, HalfApproximation::Of::Tanh, Scalar::F16, 4.928e-4},  // 2^-10.987
    {"tanh.approx.bf16", Approximation::TanhBf16, HalfApproximation::Of::Tanh, Scalar::BF16, 0x1p-8},
});

// The one that a PTX mnemonic such as ex2.approx.ftz.bf16x2 is a form of, or null.
const HalfApproximation* half_approximation_named(std::string_view mnemonic);

}  // namespace tpcheck
