#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "checkers/report/escaping.h"
#include "core/drift_point.h"
#include "core/finding.h"
#include "core/share.h"

namespace tpcheck {

// In rising order of precedence over several programs.
enum class Verdict { Pass, Undecided, Fail, Error };
enum class Status { Proved, Held, Refuted, Unknown };

std::string_view name_of(Verdict verdict);
std::string_view name_of(Status status);
int exit_code(Verdict verdict);

struct BoundReport {
  std::string tensor;
  std::string target;
  double lo = -std::numeric_limits<double>::infinity();  // Infinite where nothing is proved, or NaN is possible.
  double hi = std::numeric_limits<double>::infinity();
  std::optional<double> proved_error;
  std::optional<std::pair<int64_t, double>> proved_for_steps;  // Where a state does not contract.
  // With stochastic roundings: a bound that holds with a probability, for any one input.
  struct Likely {
    double error = 0;
    double probability = 0;
    std::optional<int64_t> steps;
  };
  std::optional<Likely> likely;
  bool built_in = false;                 // The proof is for the built-in kernels, which use less than the whole plan.
  std::optional<double> found_error;     // The largest in any case that was run.
  std::optional<double> measured_error;  // The largest on the program's data, or in `compare`.
  std::optional<double> measured_rms;
  std::string witness;
  std::vector<DriftPoint> drift;  // On the program's data, or else in the worst case that was found.
  std::string doubt;              // Why a state is not shown to contract.
  std::vector<LineShare> shares;  // Of the proved error, the largest first.
  std::vector<std::string> assumptions;
};

// One change to a program, with which a claim holds.
struct RemedyReport {
  std::string kind;       // "precision", "range" or "size".
  int line = 0;           // 0 for a statement that is added.
  std::string statement;  // As it would read; empty if it is removed.
};

struct ClaimReport {
  int line = 0;
  std::string text;
  std::string target;
  Status status = Status::Unknown;
  std::string reason;  // Mostly for an unknown one.
  int index = 0;       // Into `Program::claims`.
  std::vector<RemedyReport> remedies;
  std::string file;  // That has the line.
};

// What was run on one target, and how sharply it was judged.
struct Coverage {
  std::string target;
  bool built_in = false;
  int64_t cases = 0;
  int64_t far_cases = 0;  // Of those, with buffers of over 2^31 bytes.
  int64_t steps = 0;      // 0 without state.
  int64_t judged_steps = 0;
  int64_t values = 0;
  int64_t pinned = 0;
  int64_t sharp = 0;
  std::set<std::string> choices;
};

// What `fuzz` did on one target, after the cases of `check`.
struct FuzzReport {
  std::string target;
  int64_t cases = 0;
  double seconds = 0;
  int64_t branches = 0;  // Two for each condition in the kernels that ran. None on a GPU.
  int64_t branches_taken = 0;
  double nearness = 0;  // The largest share of its tolerance that a value used.
};

// What the half record did to a param's data.
struct RecordReport {
  std::string tensor;
  int64_t values = 0;
  int64_t flushed = 0;
  std::vector<std::string> lost;  // Each value that became infinite or did not fit.
};

struct LaunchReport {
  std::string target;
  std::string kernel;
  int line = 0;
  std::vector<std::string> reads;
  std::vector<std::string> writes;
};

// How far one target's values of a tensor are from another's, on the same inputs.
struct DifferenceReport {
  std::string tensor;
  std::string target;
  std::string baseline;
  double largest = 0;              // On the program's data, and on each target's worst inputs.
  std::optional<double> measured;  // On the data alone.
};

// The most that each chip of an RDU holds at once.
struct MemoryReport {
  struct Spaces {
    int64_t sram = 0;
    int64_t hbm = 0;
    int64_t dram = 0;

    bool operator==(const Spaces&) const = default;
  };
  std::string target;
  std::string machine;
  Spaces capacity;
  std::vector<Spaces> chips;
};

struct AuditReport;

struct ProgramReport {
  std::string path;
  bool bad_input = false;  // The last finding says why.
  std::vector<BoundReport> bounds;
  std::vector<ClaimReport> claims;
  std::vector<Finding> findings;
  std::vector<DifferenceReport> differences;  // From the first target.
  std::vector<MemoryReport> memory;
  std::vector<Coverage> coverage;
  std::vector<FuzzReport> fuzzing;
  std::vector<RecordReport> records;
  std::vector<LaunchReport> launches;  // Of one step of one case, if they were asked for.
  std::shared_ptr<const AuditReport> audit;
  int64_t compared_figures = 0;  // With those of a baseline.
  std::vector<std::string> notes;
  bool shows_assumptions = false;  // In the text too.

  Verdict verdict() const;
  // What one of its findings makes of it.
  Verdict verdict_of(const Finding& finding) const;

  // However many targets or cases give rise to it.
  void note_once(const std::string& text) {
    if (std::ranges::count(notes, text) == 0) notes.push_back(text);
  }
};

Verdict verdict_of(std::span<const ProgramReport> reports);

// For a terminal. Findings quote their line of source.
std::string to_text(const ProgramReport& report);
// One line, without its end.
std::string to_text(const RemedyReport& remedy);
std::string to_text(const FuzzReport& fuzzing);
std::string to_json(std::span<const ProgramReport> reports);
std::string to_junit(std::span<const ProgramReport> reports);
std::string to_sarif(std::span<const ProgramReport> reports);
std::string to_markdown(std::span<const ProgramReport> reports);
// One page that needs no other file.
std::string to_html(const ProgramReport& report);

std::string_view version();

}  // namespace tpcheck
