#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "tpcheck/report.h"
#include "tpcheck/tensor.h"

// A bad program or checkpoint is a report with the verdict `Error`. A bad option throws std::invalid_argument.
namespace tpcheck::api {

// Gets a program's inputs, params and states, packed, and returns its outputs and next states. It runs on the thread
// that called tpcheck, and what it throws comes out of that call.
using Kernel = std::function<Tensors(const Tensors&)>;

// The command's options, with its defaults.
struct Options {
  std::vector<std::string> targets = {};
  Kernel kernel = nullptr;  // Replaces the targets and the program's launches. `audit` takes none.
  std::map<std::string, int64_t> dims = {};
  std::optional<std::filesystem::path> checkpoint = {};
  std::optional<uint64_t> seed = {};
  std::optional<int> threads = {};
  std::optional<std::filesystem::path> out = {};
  std::optional<double> seconds = {};  // Only `fuzz` takes these two.
  std::optional<int64_t> cases = {};
  // Any other options, as words: {"--budget", "0.05", "--html", "audit.html"}.
  std::vector<std::string> arguments = {};
};

// On a program, or on those below a folder.
[[nodiscard]] TPCHECK_API Report check(const std::filesystem::path& path, const Options& options = {});
[[nodiscard]] TPCHECK_API Report prove(const std::filesystem::path& path, const Options& options = {});
[[nodiscard]] TPCHECK_API Report fuzz(const std::filesystem::path& path, const Options& options = {});
// On a checkpoint, or on a program.
[[nodiscard]] TPCHECK_API Report audit(const std::filesystem::path& path, const Options& options = {});

// Judges whether a correct kernel may give this result for the expression: lines of the language that read the tensors
// by name, of which the last is the result.
[[nodiscard]] TPCHECK_API Report compare(const Tensor& result, const std::string& expression, const Tensors& tensors);

class TPCHECK_API NotPassed : public std::runtime_error {
 public:
  explicit NotPassed(const Report& report) : std::runtime_error(report.text), report(report) {}
  Report report;
};

// Throws NotPassed unless `compare` passes. The notes of a pass, such as that the tolerance was too wide to test much,
// go to std::cerr.
TPCHECK_API void assert_close(const Tensor& result, const std::string& expression, const Tensors& tensors);

}  // namespace tpcheck::api
