#pragma once

#include <cstddef>
#include <cstdint>

#include "numeric/block_coding.h"

// Between the bytes of a block, its fields and its values.
namespace tpcheck {

BlockFields unpack_block(BlockFormat format, const std::byte* block);
void pack_block(BlockFormat format, const BlockFields& fields, std::byte* block);

// The signed codes of a block, one for each value.
void block_codes(BlockFormat format, const BlockFields& fields, int8_t* codes);

// Of `count` consecutive blocks, bit for bit as ggml gives them.
void decode_blocks(BlockFormat format, const std::byte* blocks, int64_t count, float* values);

}  // namespace tpcheck
