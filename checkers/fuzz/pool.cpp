#include "checkers/fuzz/pool.h"

#include <bit>

#include "checkers/witness/cost.h"

namespace tpcheck {
namespace {

constexpr size_t kMostNovel = 512;
constexpr int64_t kMostNovelBytes = 1 << 25;
constexpr size_t kLeaders = 4;
constexpr int64_t kLargestParent = 1 << 21;
constexpr int64_t kStepsKept = 8;

}  // namespace

bool Pool::note_branches(const ptx::Inspection& inspection) {
  bool is_new = false;
  for (const auto& [kernel, branches] : inspection.branches) {
    Seen& seen = seen_[kernel];
    seen.conditions = branches.conditions;
    seen.magnitudes.resize(branches.counts.size());
    for (size_t statement = 0; statement < branches.counts.size(); ++statement) {
      for (size_t outcome = 0; outcome < 3; ++outcome) {
        const uint32_t bit = std::bit_floor(branches.counts[statement][outcome]);
        is_new |= (bit & ~seen.magnitudes[statement][outcome]) != 0;
        seen.magnitudes[statement][outcome] |= bit;
      }
    }
  }
  return is_new;
}

void Pool::consider(const Trial& trial, const ptx::Inspection& inspection) {
  std::shared_ptr<const Script> script;
  const auto is_kept = [&] {
    if (!script) script = std::make_shared<const Script>(program_, trial.input, kStepsKept);
    return script->bytes() <= kLargestParent;
  };
  if (note_branches(inspection) && is_kept()) {
    novel_.push_back(script);
    novel_bytes_ += script->bytes();
    for (; novel_.size() > kMostNovel || novel_bytes_ > kMostNovelBytes; novel_.erase(novel_.begin()))
      novel_bytes_ -= novel_.front()->bytes();
  }
  const auto rank = [&](int aim, double score) {
    auto& leaders = leaders_[aim];
    if (!(score > 0) || leaders.contains(score) || (leaders.size() == kLeaders && score < leaders.begin()->first))
      return;
    if (is_kept()) leaders.emplace(score, script);
    if (leaders.size() > kLeaders) leaders.erase(leaders.begin());
  };
  // Small cases have narrow tolerances, and would crowd out all others.
  const auto cost = static_cast<uint64_t>(case_cost(program_, trial.input.sizes));
  rank(-1 - static_cast<int>(std::bit_width(cost)) / 2, trial.judgement.nearness);
  for (const Claim& claim : program_.claims) {
    if (trial.errors.contains(claim.tensor)) rank(claim.tensor, trial.errors.at(claim.tensor).all.largest);
  }
}

Pool::Parents Pool::leaders() const {
  Parents all;
  for (const auto& entry : leaders_) {
    for (const auto& leader : entry.second) all.push_back(leader.second);
  }
  return all;
}

int64_t Pool::branches() const {
  int64_t count = 0;
  for (const auto& entry : seen_) count += 2 * entry.second.conditions;
  return count;
}

int64_t Pool::branches_taken() const {
  int64_t count = 0;
  for (const auto& entry : seen_) {
    for (const auto& [none, some, all] : entry.second.magnitudes) count += ((none | some) != 0) + ((some | all) != 0);
  }
  return count;
}

}  // namespace tpcheck
