#pragma once

#include "checkers/commands/cluster/orders.h"

// What `fuzz` and `audit` share on the driver.
namespace tpcheck::cluster {

struct Errand {
  std::string name;  // "the model's run"
  size_t bundle = 0;
  Order order;
  std::optional<size_t> race;
};

// A task that was lost for good has a result too, whose one finding says so. One that was not needed has an empty one.
std::vector<Result> run_all(const std::vector<Errand>& errands, const std::vector<std::string>& bundles,
                            const Cluster& cluster);

// With the cluster's further files. Throws InputError for one of those that is missing.
std::string packed_bundle(std::vector<std::filesystem::path> files, const Cluster& cluster);
// Of all that `check` reads.
std::string packed_bundle(const Program& program, const Options& options, const Cluster& cluster);

// Saves the case of one of a result's findings, as the plain commands would have.
void bring_back(Finding& finding, const Result& result, const Program& program, Invocation& invocation,
                ProgramReport& report);

// Takes out the finding that makes a result's verdict `error`, unless `error` already has one.
void take_error(Result& result, std::optional<Finding>& error);
void report_error(std::optional<Finding> error, ProgramReport& report);

}  // namespace tpcheck::cluster
