#include "ptx/fuser.h"

namespace tpcheck::ptx {

Fuser::RowState& Fuser::state(Slot slot) {
  if (rows_.size() <= slot.index()) rows_.resize(slot.index() + 1);
  return rows_[slot.index()];
}

void Fuser::note_reads(const Instruction& instruction) {
  for (size_t i = 0; i < instruction.sources(); ++i) {
    const Slot slot = instruction.source(i);
    if (slot.bank() != Bank::Frame) continue;
    if (state(slot).defined <= run_start_) state(slot).read_from_another_run = true;
    if (const auto holder = holders_.find(slot); holder != holders_.end())
      records_[holder->second.record].spoiled = true;
  }
}

void Fuser::note_writes(const Instruction& instruction) {
  ++time_;
  guarded_ = static_cast<bool>(instruction.guard);
  for (size_t i = 0; i < instruction.results; ++i) {
    const Slot slot = instruction.result(i);
    state(slot).written = time_;
    if (!guarded_) state(slot).defined = time_;
    const auto holder = holders_.extract(slot);
    if (!holder) continue;
    records_[holder.mapped().record].spoiled |= guarded_;
    if (holder.mapped().branches != branches_) escapes_.emplace_back(slot, holder.mapped().record);
  }
}

void Fuser::start_run() {
  for (const auto& [slot, holder] : holders_) escapes_.emplace_back(slot, holder.record);
  holders_.clear();
  run_start_ = time_;
}

void Fuser::note_product(Key key, const Value& result, const Product& product) {
  if (guarded_ || kept_apart_.contains(key)) return;
  holders_[result.low] = {records_.size(), false, branches_};
  records_.push_back({key, product, time_});
}

std::optional<Product> Fuser::take_product(const Value& value, const Type& type, bool flushes) {
  const auto holder = holders_.find(value.low);
  if (holder == holders_.end()) return std::nullopt;
  Record& record = records_[holder->second.record];
  Product product = record.product;
  const auto changed = [&](const Value& factor) {
    return factor.low.bank() == Bank::Frame && state(factor.low).written >= record.time;
  };
  if (record.spoiled || product.type != type || product.flushes != flushes || changed(product.a) || changed(product.b))
    return std::nullopt;
  record.taken = true;
  product.negated = holder->second.negated;
  return product;
}

std::set<Fuser::Key> Fuser::regrets() {
  start_run();
  for (const auto& [slot, record] : escapes_) records_[record].spoiled |= state(slot).read_from_another_run;
  std::set<Key> keys;
  for (const Record& record : records_) {
    if (record.taken && record.spoiled) keys.insert(record.key);
  }
  return keys;
}

}  // namespace tpcheck::ptx
