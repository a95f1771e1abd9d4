#include "checkers/commands/cluster/merging.h"

#include "checkers/fuzz/diagnosis.h"

namespace tpcheck::cluster {
namespace {

// Where it was before its diagnosis moved it to a kernel's line, if it did.
std::optional<std::string> line_in_program(const Finding& finding) {
  for (const auto& [label, value] : finding.details) {
    if (label == kProgramLabel) return value;
  }
  return std::nullopt;
}

// A fault is a kind, a tensor and a line, as in one search. Not every case lets the kernel's line be named.
bool covers(const Finding& kept, const Finding& other) {
  if (std::tie(kept.kind, kept.tensor, kept.target) != std::tie(other.kind, other.tensor, other.target)) return false;
  // What stopped a whole task has no line to tell it by.
  if (other.source.line == 0 && other.case_path.empty()) return kept.message == other.message;
  const std::string line = to_string(other.source);
  return to_string(kept.source) == line || line_in_program(kept) == line;
}

}  // namespace

std::vector<Found> distinct_faults(std::span<const Result> shards, std::span<const Finding> known) {
  std::vector<Found> all;
  for (const Result& shard : shards) {
    for (const Finding& finding : shard.report.findings) all.push_back({finding, &shard});
  }
  std::ranges::stable_sort(all, {}, [](const Found& found) {
    const std::string& path = found.finding.case_path;
    return std::tuple(path.empty(), !line_in_program(found.finding),
                      path.empty() ? Result::File().size : found.result->files.at(path).size);
  });
  std::vector<Found> distinct;
  for (Found& found : all) {
    const auto covers_it = [&](const Finding& kept) { return covers(kept, found.finding); };
    if (std::ranges::none_of(known, covers_it) && std::ranges::none_of(distinct, covers_it, &Found::finding))
      distinct.push_back(std::move(found));
  }
  return distinct;
}

// The shards may have taken the same branches, so the most that one took is all that is certain.
std::optional<FuzzReport> total_of(std::span<const Result> shards) {
  std::optional<FuzzReport> total;
  for (const Result& shard : shards) {
    for (const FuzzReport& part : shard.report.fuzzing) {
      if (!total) total = {part.target};
      total->cases += part.cases;
      total->seconds = std::max(total->seconds, part.seconds);
      total->branches = std::max(total->branches, part.branches);
      total->branches_taken = std::max(total->branches_taken, part.branches_taken);
      total->nearness = std::max(total->nearness, part.nearness);
    }
  }
  return total;
}

}  // namespace tpcheck::cluster
