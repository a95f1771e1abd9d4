#pragma once

#include <nlohmann/json.hpp>

#include "checkers/report/audit_report.h"
#include "checkers/report/report.h"

namespace tpcheck {

// Writes a number that is not finite as null.
using Json = nlohmann::ordered_json;

inline Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }
inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json json_of(const ProgramReport& report);
Json json_of(const AuditReport& audit);
Json json_of(const std::vector<DriftPoint>& drift);

// What is not UTF-8 in its strings is replaced.
inline std::string text_of(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tpcheck
