#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/drift_point.h"
#include "core/error.h"

// What an audit adds to a report. docs/audit.md defines each figure.
namespace tpcheck {

// How many values are in each binade. The first and the last also take those beyond them, and none takes a zero.
struct Histogram {
  static constexpr int kFirstExponent = -64;
  std::array<int64_t, 128> counts{};
};

// Of the finite values, but for the counts.
struct ValueFigures {
  int64_t count = 0;
  int64_t nans = 0;
  int64_t infinities = 0;
  double lo = 0;
  double hi = 0;
  double rms = 0;
  Histogram histogram;

  double peak() const { return std::max(-lo, hi); }
};

struct ErrorFigures {
  double rms = 0;
  double largest = 0;
  double relative = 0;
};

using NamedFigures = std::vector<std::pair<std::string, double>>;

struct WeightReport {
  struct InFormat {
    std::string format;
    ErrorFigures measured;
    double worst_case = 0;  // For any values in the tensor's range.
  };
  struct Against {
    std::string name;
    ErrorFigures error;
  };
  std::string name;
  std::string type;
  std::vector<int64_t> shape;
  int64_t bytes = 0;
  ValueFigures values;
  int64_t outliers = 0;
  NamedFigures headroom;  // In bits.
  int64_t lost_in_record = 0;
  int64_t flushed_in_record = 0;
  std::optional<double> coarseness;
  std::vector<InFormat> formats;
  std::optional<Against> against;
};

struct LayerReport {
  struct Error {
    ErrorFigures figures;
    bool is_certain = false;
  };
  enum class Overflow { NeverForAnyTokens, NeverInRange, NotProved };
  std::string name;
  Error own;
  Error accumulated;
  Overflow overflow = Overflow::NotProved;
  std::pair<double, double> proved_inputs;
  double proved_peak = 0;  // Of all that it computes.
  std::string doubt;       // Why nothing is proved.
};

struct ActivationReport {
  std::string name;
  std::string type;
  std::vector<int64_t> shape;
  ValueFigures values;
};

// What one tensor's roundings are estimated to add to the KL divergence.
struct ShareReport {
  std::string tensor;
  bool is_weight = false;
  std::string type;
  double kl = 0;
  double share = 0;
  NamedFigures kl_in;  // Each type that a matrix could have.
};

struct LogitFigures {
  double kl = 0;  // The mean over the positions, in nats.
  double largest_kl = 0;
  double top1 = 0;
  double largest_error = 0;
};

struct Proposal {
  std::vector<std::pair<std::string, std::string>> types;  // Of each tensor.
  int64_t bytes = 0;
  LogitFigures measured;
  bool meets_budget = false;
  int runs = 0;
};

struct ModelReport {
  struct Uniform {
    std::string type;
    int64_t bytes = 0;
    double kl = 0;  // Estimated.
  };
  std::string architecture;
  std::string program;
  std::string target;
  std::string ideal;  // Whose weights the reference has, in words.
  std::vector<int64_t> tokens;
  int64_t bytes = 0;
  std::vector<LayerReport> layers;
  std::vector<ActivationReport> activations;
  std::string declarations;
  std::optional<LogitFigures> logits;  // Unless a layer overflowed.
  double estimated_kl = 0;
  std::vector<ShareReport> shares;  // The largest first.
  std::vector<Uniform> uniform;
  std::optional<Proposal> proposal;
};

// One named tensor of a program, on the program's data.
struct LineError {
  std::string tensor;
  std::string target;
  Location location;
  double largest = 0;
  double rms = 0;
  bool is_certain = false;
};

struct StateDrift {
  std::string tensor;
  std::string state_type;
  std::vector<DriftPoint> points;
};

struct AuditReport {
  std::string command;
  uint64_t seed = 0;
  std::vector<std::pair<std::string, std::string>> versions;
  std::optional<double> budget;

  bool is_checkpoint = false;
  std::vector<WeightReport> weights;
  std::optional<ModelReport> model;
  std::string why_no_model;

  std::vector<LineError> lines;
  std::vector<StateDrift> drifts;
};

}  // namespace tpcheck
