#include "checkers/rules/rdu_product.h"

#include <fmt/core.h>

#include "checkers/rules/order_error.h"
#include "core/arithmetic.h"

namespace tpcheck::rules {

// A shorter sum has no longer shares, but may fill more chips.
RduProduct::RduProduct(const Plan& of, NodeId node, Extent terms)
    : plan(of.program, node, of.rdu.value()), machine_(of.rdu->machine), terms_(terms), shares_{terms.hi, 1} {
  if (!plan.may_split_terms) return;
  shares_ = rdu::shares_of(terms.hi, *of.rdu);
  if (!terms.fixed())
    shares_.chips = static_cast<int>(std::min<int64_t>(of.rdu->chips, count_parts(terms.hi, machine_.tile)));
}

SumOrder RduProduct::order_on(int chip) const {
  const int64_t length = terms_.fixed() ? std::min(shares_.each, terms_.hi - first_of(chip)) : shares_.each;
  if (plan.is_pairwise) return {length, length};
  if (!plan.by_tile) return {length};
  return {length, count_parts(length, machine_.tile), machine_.tile, SumOrder::Lane::InTurn, SumOrder::Join::InTurn};
}

SumOrder RduProduct::whole_order() const {
  if (chips() == 1) return order_on(0);
  const int64_t run = plan.by_tile ? machine_.tile : shares_.each;
  const bool is_tree = machine_.all_reduce.is_tree && !plan.by_tile;
  return {terms_.hi, count_parts(terms_.hi, run), run, SumOrder::Lane::InTurn,
          is_tree ? SumOrder::Join::Neighbours : SumOrder::Join::InTurn};
}

// All the additions in f64 together err far less than one in f32, and then their total is rounded. The sum of two f32
// values rounds through f64 as it does in one step.
int64_t RduProduct::depth_of_all_reduce() const {
  if (machine_.all_reduce.rounding.type == Scalar::F64) return std::min(chips() - 1, 2);
  return machine_.all_reduce.is_tree ? ceil_log2(chips()) : chips() - 1;
}

// Each chip rounds its running sum after each run of terms. An all-reduce may round each chip's sum alone, and its j-th
// smallest addition has the sums of at most j + 2 chips under it.
Spills RduProduct::spills() const {
  Spills spills;
  const int64_t each = shares_.each;
  if (plan.spill) {
    const int64_t run = machine_.spill.every * machine_.tile;
    spills.add({*plan.spill, count_parts(each, run), run, run, each, count_parts(each, run), chips()});
  }
  if (!plan.all_reduce || chips() == 1) return spills;
  if (!plan.spill) spills.add({*plan.all_reduce, chips(), each, 0, each, 1});
  spills.add({*plan.all_reduce, chips() - 1, 2 * each, each, terms_.hi, depth_of_all_reduce()});
  return spills;
}

Mag RduProduct::error_of_all_reduce(Mag largest, int quantum, Mag of_chips, Mag most) const {
  Mag error;
  const auto add = [&](const Rounding& rounding, int64_t joined) {
    const Mag size = largest * static_cast<double>(std::min(joined * shares_.each, terms_.hi)) + of_chips + error;
    error += error_of_addition(rounding, min(size, most), quantum, kUnbounded);
  };
  for (int joined = 2; joined <= chips(); ++joined) add(machine_.all_reduce.rounding, joined);
  if (chips() > 1 && machine_.all_reduce.rounding.type == Scalar::F64) add({}, chips());
  return error;
}

std::string RduProduct::text() const {
  std::string text = plan.path == rdu::ProductPlan::Path::Codes
                         ? fmt::format("exact runs of {} codes, added in turn", plan.code_run)
                         : order_on(0).text();
  if (plan.spill)
    text += fmt::format(", spilled as {} every {} terms", to_string(*plan.spill), machine_.spill.every * machine_.tile);
  if (chips() == 1) return text;
  return text + fmt::format(" on each of {}{} chips, all-reduced in {} {}", terms_.fixed() ? "" : "up to ", chips(),
                            to_string(machine_.all_reduce.rounding),
                            machine_.all_reduce.is_tree ? "in a tree" : "in their order");
}

}  // namespace tpcheck::rules
