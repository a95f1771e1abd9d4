#pragma once

#include "program/program.h"

// How an RDU takes a Matmul. The kernels, the memory planner and the error rules all ask here.
namespace tpcheck::rdu {

// One axis, dealt to chips in whole tiles. The last share may be shorter.
struct Shares {
  int64_t each = 1;
  int chips = 1;
};

Shares shares_of(int64_t length, const Rdu& rdu);

struct Split {
  enum class Along { Nothing, Terms, Columns, Rows };
  Along along = Along::Nothing;
  Shares shares;
};

struct ProductPlan {
  enum class Path {
    Floats,    // bf16 into f32, on the matrix unit.
    Bytes,     // int8 into i32, on the matrix unit.
    Codes,     // The same for each run of codes. The vector unit scales those sums, and adds them in f32.
    Vector,    // f32 on the vector unit, k ascending.
    Declared,  // Any other accumulator or order, on the vector unit: in turn, or else pairwise.
  };

  ProductPlan(const Program& program, NodeId node, const Rdu& rdu);

  Path path = Path::Declared;
  bool is_pairwise = false;
  bool by_tile = false;
  bool may_split_terms = false;
  int code_run = 0;
  bool activations_first = false;  // With codes: the first operand is an int8 activation. Otherwise the second is.
  // The machine's roundings of partial sums to a type that is coarser than f32.
  std::optional<Rounding> spill;
  std::optional<Rounding> all_reduce;

  // One rounding that covers both.
  std::optional<Rounding> partials() const;
  // For a product of this many rows, columns and terms.
  Split split(int64_t rows, int64_t columns, int64_t terms, const Rdu& rdu) const;
};

// Whether a kernel that may round as `declared` may round as `actual`.
bool covers(const Rounding& declared, const Rounding& actual);

}  // namespace tpcheck::rdu
