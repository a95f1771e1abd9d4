#pragma once

#include <span>

#include "checkers/fuzz/pool.h"
#include "checkers/witness/recipe.h"

namespace tpcheck {

struct Campaign {
  uint64_t seed = 0;
  int64_t shard = 0;  // Of `shards`, which have no random draw in common.
  int64_t shards = 1;
  bool has_open_claims = false;  // Each case is then measured too.
  std::span<const Probe> first;  // Cases to start from.
  // Asked before each case, with the number begun.
  std::function<bool(int64_t)> goes_on;
  // Gets the trials in order, and returns whether it wants more.
  std::function<bool(const Trial&, const Pool&)> take;
};

// Runs new cases, and changes of those in the pool, on all threads. They are the same cases for any number of threads.
void run_campaign(const Plan& plan, const Target& target, const Campaign& campaign);

}  // namespace tpcheck
