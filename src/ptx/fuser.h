#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "ptx/kernel.h"

namespace tpcheck::ptx {

// A floating-point multiplication without a rounding modifier.
struct Product {
  Value a;
  Value b;
  Type type;
  bool flushes = false;
  bool negated = false;
};

// Decides which products an addition may absorb. ptxas 13.0 fuses a product only when all its uses, looking through
// `mov` and `neg`, are unmarked additions in the same straight run of code; CUDA's math library relies on that.
// Whether it is so is known only at a function's end. Until then the answer is hopeful, and `regrets` names the
// products that must stay apart when the function is decoded again.
class Fuser {
 public:
  // Products are known by the PTX text of their statements.
  using Key = const char*;

  explicit Fuser(const std::set<Key>& kept_apart) : kept_apart_(kept_apart) {}

  // The decoder reports every instruction, and the start of every run.
  void note_reads(const Instruction& instruction);
  void note_writes(const Instruction& instruction);
  void note_branch() { ++branches_; }
  void start_run();

  // The last instruction has put `product` in `result`.
  void note_product(Key key, const Value& result, const Product& product);
  // The product that `value` holds, if it has `type` and its factors are unchanged. The caller may fuse it.
  std::optional<Product> take_product(const Value& value, const Type& type, bool flushes);

  // `emit` copies or negates `from` into `to`, which is no use of a product.
  template <typename F>
  void forward(const Value& from, const Value& to, bool negates, F emit) {
    const auto found = holders_.find(from.low);
    if (found == holders_.end()) return emit();
    const Holder holder = found->second;
    const bool spoiled = records_[holder.record].spoiled;
    emit();
    if (guarded_) return;
    records_[holder.record].spoiled = spoiled;
    holders_[to.low] = {holder.record, holder.negated != negates, branches_};
  }

  std::set<Key> regrets();

 private:
  struct Record {
    Key key;
    Product product;
    uint64_t time;
    bool taken = false;
    bool spoiled = false;  // It has another use.
  };
  struct Holder {
    size_t record;
    bool negated;
    uint64_t branches;  // Before the register was written.
  };
  struct RowState {
    uint64_t written = 0;  // When last.
    uint64_t defined = 0;  // When last without a guard.
    bool read_from_another_run = false;
  };

  RowState& state(Slot slot);

  const std::set<Key>& kept_apart_;
  std::vector<Record> records_;
  std::map<Slot, Holder> holders_;
  std::vector<std::pair<Slot, size_t>> escapes_;  // Rows that held a record's product where control left the run.
  std::vector<RowState> rows_;
  uint64_t time_ = 0;
  uint64_t run_start_ = 0;
  uint64_t branches_ = 0;
  bool guarded_ = false;  // The last instruction.
};

}  // namespace tpcheck::ptx
