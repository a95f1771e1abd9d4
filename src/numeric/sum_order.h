#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <span>
#include <string>

#include "numeric/tensor_core.h"

// The order in which a built-in kernel adds, as data. The error rules bound it, worst inputs are built for it, and a
// test holds each kernel to it bit for bit.
namespace tpcheck {

// The terms are dealt to lanes, `run` neighbours at a time. Each lane adds its own, and then the lanes are joined.
struct SumOrder {
  enum class Lane {
    InTurn,       // From zero, and each product fused with its addition.
    TensorCores,  // From zero, in blocks.
    Scan,         // In a tree that joins neighbours from the last term back. No term is rounded on its own.
  };
  enum class Join {
    InTurn,
    Neighbours,  // In a tree.
    Sheet,       // The same, but the first three levels join lanes that are 4, 2 and 1 apart.
  };

  int64_t length = 1;
  int64_t lanes = 1;  // Any may be empty.
  int64_t run = 1;
  Lane lane = Lane::InTurn;
  Join join = Join::Neighbours;
  Scalar factors = Scalar::F32;  // As the tensor cores take them.
  int64_t weave = 1;             // This many neighbouring lanes share their runs, and take those terms in turn.

  bool operator==(const SumOrder&) const = default;

  int64_t terms_in(int64_t of_lane) const {
    const int64_t round = lanes * run;
    return length / round * run + std::clamp<int64_t>(length % round - of_lane * run, 0, run);
  }
  // The index of a lane's i-th term.
  int64_t term(int64_t of_lane, int64_t i) const {
    return (i / run * lanes + of_lane - of_lane % weave) * run + i % run * weave + of_lane % weave;
  }
  // The lane at a place of the join, whose neighbours are joined first.
  int64_t lane_at(int64_t place) const {
    return join == Join::Sheet ? (place & ~5) | (place & 1) << 2 | (place & 4) >> 2 : place;
  }

  // The most additions that a term passes through, besides one to zero.
  int64_t depth() const;
  TensorCore unit(Generation generation) const;
  // For the user: "32 strided lanes, joined in a tree".
  std::string text() const;
};

// a * b + c, rounded once to the accumulator.
using FusedAdd = std::function<double(double a, double b, double c)>;
// For factors that f32 holds, or an f64 accumulator that rounds to nearest. Stochastic rounding goes toward zero.
FusedAdd fused_add(const Rounding& acc);

// The sum of the products a[k] b[k].
double add_in_order(const SumOrder& order, std::span<const double> a, std::span<const double> b, const FusedAdd& add,
                    Generation generation);

// Follows an order with some other kind of sum. The adder has a type Sum, and:
//   Sum lane(int64_t lane)      the terms of a lane, in turn or on tensor cores;
//   Sum term(int64_t index)     one term of a scan;
//   Sum join(Sum, Sum)          an addition, of earlier terms and later ones;
//   Sum in_turn(count, sum_of)  the sums of `count` lanes, of which only the last may be shorter.
// If the terms are `alike`, so are all sums of one shape, and each is formed once.
template <class Adder>
class OrderWalk {
 public:
  using Sum = typename Adder::Sum;

  OrderWalk(const SumOrder& order, Adder& adder, bool alike) : order_(order), adder_(adder), alike_(alike) {}

  Sum total() {
    if (order_.join != SumOrder::Join::InTurn)
      return tree(0, static_cast<int64_t>(std::bit_ceil<uint64_t>(order_.lanes)));
    const int64_t runs = (order_.length + order_.run - 1) / order_.run;
    if (runs <= order_.lanes) return adder_.in_turn(runs, [&](int64_t lane) { return tree(lane, 1); });
    Sum sum = tree(0, 1);
    for (int64_t lane = 1; lane < order_.lanes; ++lane) sum = adder_.join(sum, tree(lane, 1));
    return sum;
  }

 private:
  int64_t terms_at(int64_t place) const { return place < order_.lanes ? order_.terms_in(order_.lane_at(place)) : 0; }

  template <class Form>
  Sum remembered(bool is_regular, int64_t width, int64_t terms, const Form& form) {
    if (!alike_ || !is_regular) return form();
    const auto known = known_.find({width, terms});
    return known != known_.end() ? known->second : known_.emplace(std::pair(width, terms), form()).first->second;
  }

  // Its first place has the most terms, and its last the fewest.
  Sum tree(int64_t first, int64_t width) {
    const int64_t terms = terms_at(first);
    return remembered(terms == terms_at(first + width - 1), width, terms, [&]() -> Sum {
      if (width == 1) {
        const int64_t lane = order_.lane_at(first);
        return order_.lane == SumOrder::Lane::Scan ? scan(order_.term(lane, 0), terms) : adder_.lane(lane);
      }
      Sum left = tree(first, width / 2);
      return terms_at(first + width / 2) == 0 ? left : adder_.join(left, tree(first + width / 2, width / 2));
    });
  }

  Sum scan(int64_t first, int64_t terms) {
    return remembered(true, 0, terms, [&]() -> Sum {
      if (terms == 1) return adder_.term(first);
      const auto later = static_cast<int64_t>(std::bit_floor<uint64_t>(terms - 1));
      const Sum left = scan(first, terms - later);
      return adder_.join(left, scan(first + terms - later, later));
    });
  }

  const SumOrder& order_;
  Adder& adder_;
  bool alike_;
  std::map<std::pair<int64_t, int64_t>, Sum> known_;
};

}  // namespace tpcheck
