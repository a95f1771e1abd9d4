#include "checkers/report/json.h"

namespace tpcheck {
namespace {

template <class Items>
Json list_of(const Items& items);

Json json_of(const LineShare& share) {
  Json operations = Json::array();
  for (const auto& [name, part] : share.operations) operations.push_back({{"name", name}, {"share", part}});
  return {{"file", share.location.file},
          {"line", share.location.line},
          {"last_line", share.last_line},
          {"share", share.share},
          {"operations", operations}};
}

Json json_of(const RemedyReport& remedy) {
  return {
      {"kind", remedy.kind}, {"line", remedy.line > 0 ? Json(remedy.line) : Json()}, {"statement", remedy.statement}};
}

Json json_of(const BoundReport& bound) {
  const auto& limited = bound.proved_for_steps;
  return {{"tensor", bound.tensor},
          {"target", or_null(bound.target)},
          {"range", Json::array({bound.lo, bound.hi})},
          {"proved_error", or_null(bound.proved_error)},
          {"proved_for", bound.proved_error ? Json(bound.built_in ? "built-in kernels" : "plan") : Json()},
          {"proved_for_steps", limited ? Json({{"steps", limited->first}, {"error", limited->second}}) : Json()},
          {"likely", bound.likely ? Json({{"error", bound.likely->error},
                                          {"probability", bound.likely->probability},
                                          {"steps", bound.likely->steps ? Json(*bound.likely->steps) : Json()}})
                                  : Json()},
          {"found_error", or_null(bound.found_error)},
          {"witness", or_null(bound.witness)},
          {"measured_error", or_null(bound.measured_error)},
          {"measured_rms_error", or_null(bound.measured_rms)},
          {"drift", tpcheck::json_of(bound.drift)},
          {"reason", or_null(bound.doubt)},
          {"shares", list_of(bound.shares)},
          {"assumptions", bound.assumptions}};
}

Json json_of(const ClaimReport& claim) {
  return {{"line", claim.line},
          {"text", claim.text},
          {"target", or_null(claim.target)},
          {"status", name_of(claim.status)},
          {"reason", or_null(claim.reason)},
          {"remedies", list_of(claim.remedies)}};
}

Json json_of(const Finding& finding) {
  Json details = Json::object();
  for (const auto& [label, value] : finding.details) details[label] = value;
  return {{"kind", name_of(finding.kind)},
          {"target", or_null(finding.target)},
          {"tensor", or_null(finding.tensor)},
          {"message", finding.message},
          {"source",
           {{"file", or_null(finding.source.file)},
            {"line", finding.source.line > 0 ? Json(finding.source.line) : Json()}}},
          {"case", or_null(finding.case_path)},
          {"details", details}};
}

Json json_of(const Coverage& coverage) {
  return {{"target", or_null(coverage.target)},
          {"kernels", coverage.built_in ? "built-in" : "user"},
          {"cases", coverage.cases},
          {"far_cases", coverage.far_cases},
          {"steps", coverage.steps},
          {"judged_steps", coverage.judged_steps},
          {"values", coverage.values},
          {"pinned", coverage.pinned},
          {"sharp", coverage.sharp},
          {"choices", coverage.choices}};
}

Json json_of(const FuzzReport& fuzzing) {
  return {{"target", fuzzing.target},
          {"cases", fuzzing.cases},
          {"seconds", fuzzing.seconds},
          {"branches", fuzzing.branches},
          {"branches_taken", fuzzing.branches_taken},
          {"nearness", fuzzing.nearness}};
}

Json json_of(const RecordReport& record) {
  return {{"tensor", record.tensor}, {"values", record.values}, {"flushed", record.flushed}, {"lost", record.lost}};
}

Json json_of(const LaunchReport& launch) {
  return {{"target", launch.target},
          {"kernel", launch.kernel},
          {"line", launch.line},
          {"reads", launch.reads},
          {"writes", launch.writes}};
}

Json json_of(const DifferenceReport& difference) {
  return {{"tensor", difference.tensor},
          {"targets", Json::array({difference.baseline, difference.target})},
          {"largest", difference.largest},
          {"measured", or_null(difference.measured)}};
}

Json json_of(const MemoryReport::Spaces& bytes) {
  return {{"sram", bytes.sram}, {"hbm", bytes.hbm}, {"dram", bytes.dram}};
}

Json json_of(const MemoryReport& memory) {
  return {{"target", memory.target},
          {"model", memory.machine},
          {"capacity", json_of(memory.capacity)},
          {"chips", list_of(memory.chips)}};
}

template <class Items>
Json list_of(const Items& items) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(json_of(item));
  return list;
}

}  // namespace

Json json_of(const std::vector<DriftPoint>& drift) {
  Json list = Json::array();
  for (const DriftPoint& at : drift)
    list.push_back({{"step", at.step}, {"error", at.error}, {"rms_error", at.rms}, {"certain", at.is_certain}});
  return list;
}

Json json_of(const ProgramReport& report) {
  return {{"path", report.path},
          {"verdict", name_of(report.verdict())},
          {"bounds", list_of(report.bounds)},
          {"claims", list_of(report.claims)},
          {"findings", list_of(report.findings)},
          {"differences", list_of(report.differences)},
          {"memory", list_of(report.memory)},
          {"coverage", list_of(report.coverage)},
          {"fuzzing", list_of(report.fuzzing)},
          {"records", list_of(report.records)},
          {"launches", list_of(report.launches)},
          {"notes", report.notes},
          {"audit", report.audit ? json_of(*report.audit) : Json()}};
}

std::string to_json(std::span<const ProgramReport> reports) {
  return text_of({{"version", 1}, {"programs", list_of(reports)}});
}

}  // namespace tpcheck
