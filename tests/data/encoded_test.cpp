#include "data/encoded.h"

#include <algorithm>
#include <boost/crc.hpp>
#include <cmath>
#include <map>
#include <random>

#include "data/block_groups.h"
#include "numeric/block_packing.h"
#include "numeric/vectorized.h"
#include "tests/support/gguf.h"
#include "tests/support/test.h"

namespace tpcheck {
namespace {

using enum BlockFormat;

// NOLINTNEXTLINE(bugprone-random-generator-seed): the checksums depend on it.
std::mt19937 seeded() { return std::mt19937(1); }

uint32_t checksum(std::span<const std::byte> bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

// With zero in place of each NaN, whose payload no format defines.
uint32_t checksum_of_numbers(const Tensor& values) {
  std::vector<float> floats(values.size());
  for (int64_t i = 0; i < values.size(); ++i)
    floats[i] = std::isnan(values.value(i)) ? 0 : static_cast<float>(values.value(i));
  return checksum(std::as_bytes(std::span(floats)));
}

Tensor random_blocks(BlockFormat format) {
  const BlockLayout& layout = layout_of(format);
  std::mt19937 random = seeded();
  std::vector<std::byte> bytes(1024 * layout.bytes);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() >> 24);
  return decoded(format, {1024, layout.values}, Tensor(Scalar::U8, {1024, layout.bytes}, bytes));
}

// Runs of 256 values in 32 binades. Every second run has 5 bits, which makes ties, and a few are zeros.
Tensor random_values() {
  std::mt19937 random = seeded();
  std::vector<double> values(1 << 16);
  for (int i = 0; i < std::ssize(values); ++i) {
    const int run = i / 256;
    const auto word = static_cast<int64_t>(random());
    const int64_t code = run % 2 == 0 ? (word >> 8) - (1 << 23) : ((word >> 27) - 16) * (1 << 19);
    values[i] = run % 37 == 36 ? 0 : std::ldexp(code, run / 2 % 32 - 43);
  }
  return Tensor::rounded(Scalar::F32, {256, 256}, values);
}

Tensor zeros_after(std::vector<double> values, int64_t count) {
  values.resize(count);
  return Tensor::rounded(Scalar::F32, {count}, values);
}

TEST_CASE("random blocks decode to gguf-py's bits, at every vector width", "[encoded]") {
  // From gguf.quants.dequantize, which lacks two: Q8_K's is from ggml's C, and Q8_1's from d * q in NumPy.
  const std::map<BlockFormat, uint32_t> checksums = {
      {Q4_0, 0x12c55a15},  {Q4_1, 0x2f30c1dd},   {Q5_0, 0x16e8bc1d},    {Q5_1, 0xfe154e66},   {Q8_0, 0x29d70ad1},
      {Q8_1, 0x7429053c},  {Q2_K, 0x2d6ed800},   {Q3_K, 0xd01790e1},    {Q4_K, 0x6f3dc0a2},   {Q5_K, 0xd01f2d5a},
      {Q6_K, 0xd85c1a3c},  {Q8_K, 0x1a4b2102},   {IQ2_XXS, 0xa7a46741}, {IQ2_XS, 0x711a8d02}, {IQ3_XXS, 0x502586fa},
      {IQ1_S, 0x89feb2b7}, {IQ4_NL, 0x6c7d96a6}, {IQ3_S, 0x98efc4c7},   {IQ2_S, 0x23abbd30},  {IQ4_XS, 0x7c82f97f},
      {IQ1_M, 0x35120305}, {TQ1_0, 0xd16a329c},  {TQ2_0, 0x59220514},   {MXFP4, 0xd08f14f4},  {NVFP4, 0x3135e72e},
      {Q1_0, 0x5b9dd961},  {Q2_0, 0x7e31bcef}};
  for (const VectorWidth width : {VectorWidth::Portable, VectorWidth::Avx2, VectorWidth::Avx512}) {
    limit_vector_width(width);
    for (const BlockFormat format : test::block_formats()) {
      INFO(name_of(format) << " at width " << static_cast<int>(width));
      CHECK(checksum_of_numbers(random_blocks(format)) == checksums.at(format));
    }
  }
}

TEST_CASE("the quantizers write ggml's bytes", "[encoded]") {
  // From ggml's quantize_row_*_ref. gguf-py gives the same wherever it has a quantizer.
  const std::map<BlockFormat, uint32_t> checksums = {{Q4_0, 0xf9788a5a}, {Q4_1, 0xbd87346b},  {Q5_0, 0xcdac8234},
                                                     {Q5_1, 0x988ab3e3}, {Q8_0, 0x3b24a496},  {Q8_1, 0x6c87bddc},
                                                     {Q8_K, 0x0f9a364d}, {MXFP4, 0xb71a4a38}, {NVFP4, 0x7c53c4bd}};
  const Tensor values = random_values();
  for (const BlockFormat format : test::block_formats()) {
    INFO(name_of(format));
    if (layout_of(format).has_quantizer)
      CHECK(checksum(quantized(format, values).in_memory().bytes()) == checksums.at(format));
  }
}

TEST_CASE("every 16-bit float widens to its value", "[encoded]") {
  std::vector<std::byte> bytes(2 << 16);
  for (int bits = 0; bits < 1 << 16; ++bits) store_bits(&bytes[2 * bits], 2, bits);
  for (const Scalar type : {Scalar::F16, Scalar::BF16}) {
    const Tensor halves(type, {1 << 16}, bytes);
    CHECK(checksum_of_numbers(as_floats(halves)) == checksum_of_numbers(halves));
  }
}

TEST_CASE("the fields and the groups of a block hold its values", "[encoded]") {
  for (const BlockFormat format : test::block_formats()) {
    INFO(name_of(format));
    const Tensor blocks = random_blocks(format);
    const std::span<const std::byte> original = blocks.in_memory().bytes();
    std::vector<std::byte> bytes(original.size());
    for (size_t at = 0; at < bytes.size(); at += layout_of(format).bytes)
      pack_block(format, unpack_block(format, &original[at]), &bytes[at]);
    // 256 bytes stand for TQ1_0's 243 runs of digits.
    if (format != TQ1_0) CHECK(checksum(bytes) == checksum(original));
    const Tensor repacked = decoded(format, blocks.shape(), Tensor(Scalar::U8, blocks.in_memory().shape(), bytes));
    CHECK(checksum_of_numbers(repacked) == checksum_of_numbers(blocks));

    const BlockGroups groups = groups_of(blocks);
    int64_t wrong = 0;
    for (int64_t i = 0; i < blocks.size(); ++i) {
      const int64_t group = i / groups.form.length;
      const double value = static_cast<double>(groups.scales[group]) * groups.codes[i] - groups.offsets[group];
      if (std::isfinite(blocks.value(i)) && round_to(value, Scalar::F32) != blocks.value(i)) ++wrong;
    }
    CHECK(wrong == 0);
    const auto [least, greatest] = std::minmax_element(groups.codes.begin(), groups.codes.end());
    CHECK(*least == groups.form.least_code);
    CHECK(*greatest == groups.form.greatest_code);
  }
}

TEST_CASE("a scale, minimum or sum that is no number is named", "[encoded]") {
  const auto fault = [](BlockFormat format, int byte, const std::string& field) {
    const BlockLayout& layout = layout_of(format);
    std::vector<std::byte> bytes(6 * layout.bytes);
    std::memcpy(&bytes[5 * layout.bytes + byte], field.data(), field.size());
    const Tensor buffer(Scalar::U8, {2, 3 * layout.bytes}, bytes);
    return first_bad_block(decoded(format, {2, 3 * layout.values}, buffer)).value_or("none");
  };
  const std::string nan = test::bytes_of<uint16_t>(0x7e00);
  CHECK(fault(Q4_0, 0, nan) == "block 2 of row 1 has the scale NaN");
  CHECK(fault(Q4_0, 2, nan) == "none");
  CHECK(fault(Q6_K, 208, test::bytes_of<uint16_t>(0xfc00)) == "block 2 of row 1 has the scale -inf");
  CHECK(fault(Q4_K, 2, nan) == "block 2 of row 1 has the minimum NaN");
  CHECK(fault(Q8_1, 2, nan) == "block 2 of row 1 has the sum NaN");
  CHECK(fault(MXFP4, 0, "\xff") == "block 2 of row 1 has the scale NaN");
  CHECK(fault(NVFP4, 3, "\x7f") == "block 2 of row 1 has the scale NaN");
  CHECK(fault(NVFP4, 3, "\x7e") == "none");
}

TEST_CASE("a quantized activation holds its words and then its scales", "[encoded]") {
  const Tensor values = zeros_after({254, 1, 3, -5.5}, 64);
  const Tensor one = quantized(ScaledCodes{}, values);
  CHECK(one.in_memory().size() == 256 + 8);
  CHECK(std::vector{one.value(0), one.value(1), one.value(2), one.value(3)} == std::vector<double>{254, 0, 4, -6});
  CHECK(std::memcmp(&one.in_memory().bytes()[256], test::bytes_of(2.0F, 1.0F).data(), 8) == 0);
  CHECK(quantized(ScaledCodes{}, values, {.other_tie_rule = true}).value(1) == 2);

  const Tensor two = quantized(ScaledCodes{ScaledCodes::Code::TwoInt8}, values);
  CHECK(two.in_memory().size() == 512 + 8);
  CHECK(two.in_memory().bits(256 + 1) == 64);
  CHECK(two.value(3) == -5.5);

  const Tensor rows = Tensor::rounded(Scalar::F32, {2, 2}, std::vector<double>{448, 17, 896, 17});
  const Tensor fp8 = quantized(ScaledCodes{ScaledCodes::Code::E4M3, 1, ScaledCodes::kWholeAxis}, rows);
  CHECK(std::memcmp(&fp8.in_memory().bytes()[256], test::bytes_of(1.0F, 2.0F).data(), 8) == 0);
  CHECK(std::vector{fp8.value(1), fp8.value(2)} == std::vector<double>{16, 896});
}

}  // namespace
}  // namespace tpcheck
