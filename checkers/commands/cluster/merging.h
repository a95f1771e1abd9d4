#pragma once

#include <span>

#include "checkers/commands/cluster/orders.h"

// What several shards found, as one search's. Only their order decides a tie, and never which finished first.
namespace tpcheck::cluster {

struct Found {
  Finding finding;
  const Result* result = nullptr;  // That has its case.
};

// One finding for each fault that is not `known`: the one that names a kernel's line, and then has the smallest and
// simplest case.
std::vector<Found> distinct_faults(std::span<const Result> shards, std::span<const Finding> known);

// Of one target. None if no shard got as far as its search.
std::optional<FuzzReport> total_of(std::span<const Result> shards);

}  // namespace tpcheck::cluster
