#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "tpcheck/export.h"

// The names of fields, kinds and statuses are those of the JSON report.
namespace tpcheck::api {

// Each has the value of the command's exit code.
enum class Verdict { Pass, Fail, Error, Undecided };

struct Finding {
  std::string program;
  std::string kind;
  std::string message;
  std::string tensor;
  std::string target;
  std::string file;  // The kernel's where there is one, else the program's.
  int line = 0;
  std::string case_path;
};

struct Claim {
  std::string program;
  int line = 0;
  std::string text;
  std::string target;
  std::string status;
};

struct Bound {
  std::string program;
  std::string tensor;
  std::string target;
  double lo = 0;  // The proved range, which may be infinite.
  double hi = 0;
  std::optional<double> proved_error;
  std::optional<double> found_error;
};

// Of one program, or of all those in a folder.
struct Report {
  Verdict verdict = Verdict::Undecided;
  std::vector<Finding> findings;
  std::vector<Claim> claims;
  std::vector<Bound> bounds;
  std::vector<std::string> notes;
  std::string text;  // As the command prints it.
  std::string json;  // As --json writes it.

  bool passed() const { return verdict == Verdict::Pass; }
};

TPCHECK_API std::ostream& operator<<(std::ostream& stream, Verdict verdict);

}  // namespace tpcheck::api
