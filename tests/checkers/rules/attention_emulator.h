#pragma once

#include "tests/checkers/rules/arithmetic.h"

namespace tpcheck::test {

// One query with its keys.
struct AttentionRow {
  Values query;
  std::vector<Values> keys;
  std::vector<Values> values;
  Values biases;  // -inf for a hidden key.
  double scale = 1;
  Scalar query_type = Scalar::F32;
  Scalar key_type = Scalar::F32;
  Scalar value_type = Scalar::F32;
};

// By one of the usual algorithms, which `math` chooses.
Values emulate_attention(Arithmetic& math, bool built_in, const op::Attention& operation, const AttentionRow& row);
Values emulate_rope(Arithmetic& math, bool built_in, const op::Rope& operation, Values row, double position);

}  // namespace tpcheck::test
