#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "numeric/format.h"

// The ways to store a tensor as small codes and shared scales.
namespace tpcheck {

// ggml's block formats, by their ggml type ids. Blocks run along the last axis.
enum class BlockFormat : uint8_t {
  Q4_0 = 2,
  Q4_1 = 3,
  Q5_0 = 6,
  Q5_1 = 7,
  Q8_0 = 8,
  Q8_1 = 9,
  Q2_K = 10,
  Q3_K = 11,
  Q4_K = 12,
  Q5_K = 13,
  Q6_K = 14,
  Q8_K = 15,
  IQ2_XXS = 16,
  IQ2_XS = 17,
  IQ3_XXS = 18,
  IQ1_S = 19,
  IQ4_NL = 20,
  IQ3_S = 21,
  IQ2_S = 22,
  IQ4_XS = 23,
  IQ1_M = 29,
  TQ1_0 = 34,
  TQ2_0 = 35,
  MXFP4 = 39,
  NVFP4 = 40,
  Q1_0 = 41,
  Q2_0 = 42,
};

// A quantized activation with f32 scales. Its buffer holds all the codes in row-major order, then all the low words if
// there are any, then the scales, each part aligned to 256 bytes.
struct ScaledCodes {
  enum class Code : uint8_t { Int8, TwoInt8, E4M3, E5M2 };
  static constexpr int64_t kWholeAxis = 0;
  static constexpr int64_t kWholeTensor = -1;

  Code code = Code::Int8;
  // The tile of the last two axes that shares a scale; the last tile of an axis may be short. With `rows` kWholeTensor
  // there is one scale in all. The int8 codes always have 1 by 32, and whole tiles.
  int64_t rows = 1;
  int64_t columns = 32;

  bool is_fp8() const { return code == Code::E4M3 || code == Code::E5M2; }
  // Of one code, or one word of it.
  Scalar type() const { return code == Code::E4M3 ? Scalar::E4M3 : code == Code::E5M2 ? Scalar::E5M2 : Scalar::I8; }
  bool operator==(const ScaledCodes&) const = default;
};

using Encoding = std::variant<BlockFormat, ScaledCodes>;

struct BlockLayout {
  BlockFormat format;
  std::string_view name;
  int values;
  int bytes;
  bool has_quantizer;  // tpcheck can round to it.
};

const BlockLayout& layout_of(BlockFormat format);
std::optional<BlockFormat> block_format_named(std::string_view name);
std::optional<BlockFormat> block_format_with_id(uint32_t ggml_type);

// "q4_0", "int8", "two int8 words", "e4m3".
std::string_view name_of(const Encoding& encoding);

}  // namespace tpcheck
