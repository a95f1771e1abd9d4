#pragma once

#include "checkers/audit/weight_audit.h"
#include "checkers/commands/cluster/cluster.h"
#include "checkers/commands/fuzz_steps.h"

// What the driver asks of a worker, and what it gets back.
namespace tpcheck::cluster {

struct Order {
  enum class Kind { Check, Search, ProgramAudit, Tensors, Model };
  Kind kind = Kind::Check;
  std::string path;
  std::optional<Standing> standing;  // Both for a search.
  FuzzOptions shard;
  std::vector<size_t> tensors;
};

// Its paths are the driver's.
struct Result {
  struct File {
    std::string contents;
    std::pair<int64_t, int64_t> size;  // Of a case: the bytes of its tensors, and how many of them are not zero.
  };
  ProgramReport report;
  std::vector<Standing> standings;
  std::optional<Tally::Totals> totals;
  auditing::TensorAudits tensors;
  std::map<std::string, File> files;  // Those that it wrote, by their paths.
  double seconds = 0;                 // Of its own work, without any wait for a worker.
};

std::string pack(const Order& order);
Order order_in(std::string_view bytes);
std::string pack(Result result, const std::function<std::string(const std::string&)>& for_driver);
Result result_in(std::string_view bytes);

}  // namespace tpcheck::cluster
