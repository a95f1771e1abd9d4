#include <algorithm>

#include "checkers/report/json.h"

namespace tpcheck {
namespace {

template <class Items, class Convert>
Json list_of(const Items& items, const Convert& convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

template <class Pairs>
Json object_of(const Pairs& pairs) {
  return Json::object_t(pairs.begin(), pairs.end());
}

Json error_json(const ErrorFigures& error) {
  return {{"rms_error", error.rms}, {"largest_error", error.largest}, {"relative_error", error.relative}};
}

Json tensor_json(const std::string& name, const std::string& type, const std::vector<int64_t>& shape,
                 const ValueFigures& values) {
  const auto& counts = values.histogram.counts;
  size_t first = 0;
  size_t end = counts.size();
  while (end > 0 && counts[end - 1] == 0) --end;
  while (first < end && counts[first] == 0) ++first;
  return {{"name", name},
          {"type", type},
          {"shape", shape},
          {"range", Json::array({values.lo, values.hi})},
          {"rms", values.rms},
          {"nans", values.nans},
          {"infinities", values.infinities},
          {"histogram",
           {{"first_exponent", Histogram::kFirstExponent + static_cast<int>(first)},
            {"counts", std::vector(counts.begin() + first, counts.begin() + end)}}}};
}

Json weight_json(const WeightReport& weight) {
  Json json = tensor_json(weight.name, weight.type, weight.shape, weight.values);
  json.update({{"bytes", weight.bytes},
               {"outliers", weight.outliers},
               {"headroom", object_of(weight.headroom)},
               {"half_record", {{"overflows", weight.lost_in_record}, {"flushed", weight.flushed_in_record}}},
               {"coarseness", or_null(weight.coarseness)},
               {"formats", Json::object()},
               {"against", nullptr}});
  for (const WeightReport::InFormat& format : weight.formats)
    (json["formats"][format.format] = error_json(format.measured))["proved_error"] = format.worst_case;
  if (weight.against) (json["against"] = error_json(weight.against->error))["name"] = weight.against->name;
  return json;
}

Json layer_json(const LayerReport& layer) {
  const auto error = [](const LayerReport::Error& own) {
    Json json = error_json(own.figures);
    json["certain"] = own.is_certain;
    return json;
  };
  const bool is_proved = layer.overflow != LayerReport::Overflow::NotProved;
  return {{"name", layer.name},
          {"own", error(layer.own)},
          {"accumulated", error(layer.accumulated)},
          {"no_overflow",
           {{"status", is_proved ? "proved" : "unknown"},
            {"for_any_tokens", layer.overflow == LayerReport::Overflow::NeverForAnyTokens},
            {"inputs", Json::array({layer.proved_inputs.first, layer.proved_inputs.second})},
            {"peak", is_proved ? Json(layer.proved_peak) : Json()},
            {"reason", or_null(layer.doubt)}}}};
}

Json logits_json(const LogitFigures& logits) {
  return {{"kl_divergence", logits.kl},
          {"largest_kl_divergence", logits.largest_kl},
          {"top1_agreement", logits.top1},
          {"largest_error", logits.largest_error}};
}

Json model_json(const ModelReport& model) {
  Json json = {{"architecture", model.architecture},
               {"program", model.program},
               {"target", model.target},
               {"reference", model.ideal},
               {"tokens", model.tokens},
               {"bytes", model.bytes},
               {"logits", nullptr},
               {"layers", list_of(model.layers, layer_json)}};
  if (model.logits)
    (json["logits"] = logits_json(*model.logits))["certain"] = model.layers.back().accumulated.is_certain;
  json["activations"] = list_of(
      model.activations, [](const ActivationReport& x) { return tensor_json(x.name, x.type, x.shape, x.values); });
  json["declarations"] = model.declarations;
  json["shares"] = list_of(model.shares, [](const ShareReport& x) -> Json {
    return {{"tensor", x.tensor},   {"kind", x.is_weight ? "weight" : "activation"},
            {"type", x.type},       {"share", x.share},
            {"estimated_kl", x.kl}, {"estimated_kl_in", object_of(x.kl_in)}};
  });
  json["uniform"] = list_of(model.uniform, [](const ModelReport::Uniform& x) -> Json {
    return {{"type", x.type}, {"bytes", x.bytes}, {"estimated_kl", x.kl}};
  });
  json["proposal"] = nullptr;
  if (const auto& x = model.proposal)
    json["proposal"] = {{"meets_budget", x->meets_budget},
                        {"bytes", x->bytes},
                        {"runs", x->runs},
                        {"logits", logits_json(x->measured)},
                        {"types", object_of(x->types)}};
  return json;
}

}  // namespace

Json json_of(const AuditReport& audit) {
  const auto line_json = [](const LineError& x) -> Json {
    return {{"tensor", x.tensor},         {"target", x.target}, {"file", x.location.file}, {"line", x.location.line},
            {"largest_error", x.largest}, {"rms_error", x.rms}, {"certain", x.is_certain}};
  };
  const auto drift_json = [](const StateDrift& x) -> Json {
    return {{"tensor", x.tensor}, {"state", x.state_type}, {"drift", json_of(x.points)}};
  };
  return {{"command", audit.command},
          {"seed", audit.seed},
          {"versions", object_of(audit.versions)},
          {"budget", or_null(audit.budget)},
          {"weights", list_of(audit.weights, weight_json)},
          {"model", audit.model ? model_json(*audit.model) : Json()},
          {"why_no_model", or_null(audit.why_no_model)},
          {"lines", list_of(audit.lines, line_json)},
          {"states", list_of(audit.drifts, drift_json)}};
}

}  // namespace tpcheck
