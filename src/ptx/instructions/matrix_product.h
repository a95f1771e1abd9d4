#pragma once

#include "ptx/decoder.h"

// The one matrix product that is executed, 16 x 8 x depth. Other shapes are made of it.
//
// Fragments are made of cores: 8 lines of 4 words, one word for each lane, where a word holds as many consecutive
// elements as fit. A has two cores, for rows 0-7 and 8-15, for each stretch of k; B has one, whose lines are columns.
// In the accumulator, lane 4 r + t has columns 2 t and 2 t + 1 of row r, and then of row r + 8.
namespace tpcheck::ptx {

// An f64 counts as one word.
inline int elements_per_word(const Type& type) { return std::max(32 / type.bits, 1); }

// `variant`s of the instruction.
enum class ProductForm : uint8_t { Plain, Saturating, AndCount, XorCount };

// Unsupported unless the hardware multiplies these types.
void check_types(const Decoder& d, const MatrixProduct& product);
ProductForm take_product_form(Decoder& d, const Type& factor);

void emit_product(Decoder& d, const MatrixProduct& product, ProductForm form, const std::vector<Value>& results,
                  const std::vector<Value>& a, const std::vector<Value>& b, const std::vector<Value>& c);

}  // namespace tpcheck::ptx
