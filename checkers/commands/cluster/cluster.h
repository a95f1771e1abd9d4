#pragma once

#include "checkers/commands/commands.h"

// `fuzz` and `audit` in tasks, for machines that share no folder. The driver splits the work and merges the results,
// and a scheduler such as Ray only moves bytes.
namespace tpcheck::cluster {

struct Task {
  std::string name;   // For people.
  size_t bundle = 0;  // Which of the bundles has its files.
  std::string order;
  bool is_alone = false;       // It runs beside no other, so it may have more threads.
  std::optional<size_t> race;  // Once a task of a race has failed, the others are not needed.
};

struct Performed {
  std::string result;
  bool has_failed = false;
};

struct Outcome {
  std::optional<std::string> result;
  std::string loss;     // Why there is none. Empty if it was not needed.
  std::string crashes;  // How the attempts ended that were lost before that, if any were.
};

struct Cluster {
  // Runs `perform` for each task, as often as it likes, and returns one outcome for each.
  std::function<std::vector<Outcome>(const std::vector<std::string>& bundles, const std::vector<Task>&)> run;
  int64_t tasks = 1;  // To split the work into. `fuzz` has at least one for each program and target.
  int64_t slots = 1;  // How many can run at once.
  // For each program or checkpoint. Its largest files beyond this must be at the same path on the workers.
  int64_t shipped_bytes = int64_t{64} << 20;
  std::vector<std::filesystem::path> more_files;  // Or folders, that a source reads in a way which its text hides.
};

// On the driver. The reports are those of the plain commands, with an `unsupported` finding for what was lost.
std::vector<ProgramReport> fuzz(const std::vector<std::filesystem::path>& paths, const Options& options,
                                const Cluster& cluster);
ProgramReport audit(const std::filesystem::path& path, const Options& options, const Cluster& cluster);

// On a worker, with the driver's options. It writes only to a temporary folder, so a second attempt doubles nothing.
Performed perform(std::string_view bundle, std::string_view order, Options options);

}  // namespace tpcheck::cluster
