#pragma once

#include <array>
#include <span>

#include "numeric/format.h"

// The arithmetic of NVIDIA's tensor cores, bit for bit, after Khattak and Mikaitis, "Accurate Models of NVIDIA Tensor
// Cores" (arXiv:2512.07004).
//
// A dot product is summed in blocks. In each, the exact products and the running sum are truncated to multiples of
// 2^(E - fraction_bits), where E is their largest exponent, then added exactly and rounded once: toward zero to f32,
// or to nearest to f16. A product's exponent is the sum of its factors' exponents; neither is normalised.
namespace tpcheck {

enum class Generation { Volta, Ampere, Ada, Hopper, Blackwell };
enum class MatrixInstruction { Mma, Wmma, Wgmma };

struct TensorCore {
  Scalar a = Scalar::F16;
  Scalar b = Scalar::F16;
  Scalar output = Scalar::F32;  // F32 or F16.
  int block = 0;                // Products in a block.
  int fraction_bits = 0;
  int least_exponent = 0;  // The floor of E.
  // fp8 on the f16 unit: the products with k mod 4 < 2 are one block and the others a second, starting from zero,
  // and c is added last by an ordinary addition.
  bool split = false;
};

TensorCore tensor_core(Generation generation, MatrixInstruction instruction, Scalar a, Scalar b, Scalar output);

// c + sum of a[k] b[k], as one instruction computes it. Every operand must be a value of its type.
double tensor_core_dot(const TensorCore& unit, std::span<const double> a, std::span<const double> b, double c);

// The operands of a 16 x 8 x depth product. f32 holds the values of every input and output type.
struct TensorTile {
  static constexpr int kRows = 16;
  static constexpr int kColumns = 8;
  static constexpr int kMaxDepth = 32;

  alignas(64) std::array<float, kMaxDepth * kRows> a;     // [k][row]
  alignas(64) std::array<float, kMaxDepth * kColumns> b;  // [k][column]
  alignas(64) std::array<float, kColumns * kRows> c;      // [column][row]
  int depth;                                              // 4, 8, 16 or 32.
};

// Replaces each element of `tile.c` by its `tensor_core_dot`, in vectors.
void tensor_core_multiply(const TensorCore& unit, TensorTile& tile);

}  // namespace tpcheck
