#include "program/allow.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "program/approximation.h"

namespace tpcheck {
namespace {

constexpr auto kFastApproximations =
    std::to_array<std::string_view>({"ex2.approx", "lg2.approx", "rcp.approx", "rsqrt.approx", "sqrt.approx",
                                     "sin.approx", "cos.approx", "div.approx", "div.full"});

FindingKind kind_named(const std::string& name, const Location& location) {
  std::vector<std::string> names;
  for (int i = 0; i <= static_cast<int>(FindingKind::Invalid); ++i) {
    const auto kind = static_cast<FindingKind>(i);
    if (kind == FindingKind::Coarse || kind == FindingKind::Refuted || kind == FindingKind::Unsupported) continue;
    if (name_of(kind) == name) return kind;
    names.emplace_back(name_of(kind));
  }
  throw InputError(location, fmt::format("`{}` is not a kind of finding that can be waived: use one of {}", name,
                                         fmt::join(names, ", ")));
}

Location read_place(Statement& s) {
  const Location location = s.peek().location;
  const std::string place = s.string("a place in double quotes, such as \"kernel.cu:31\"");
  const size_t colon = place.rfind(':');
  int line = 0;
  const char* const end = place.data() + place.size();
  const bool has_both = colon != std::string::npos && colon > 0;
  if (!has_both || std::from_chars(&place[colon + 1], end, line).ptr != end || line < 1)
    throw InputError(location, fmt::format("`{}` is not a place: the form is \"FILE:LINE\"", place));
  return {(std::filesystem::path(s.location().file).parent_path() / place.substr(0, colon)).string(), line};
}

std::string without_suffix(std::string name, std::string_view suffix) {
  if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  return name;
}

}  // namespace

std::optional<size_t> find_waiver(const Program& program, FindingKind kind, const Location& place) {
  namespace fs = std::filesystem;
  for (size_t i = 0; i < program.waivers.size(); ++i) {
    const Waiver& waiver = program.waivers[i];
    if (waiver.kind != kind || waiver.place.line != place.line) continue;
    const fs::path found = fs::absolute(place.file).lexically_normal();
    const fs::path named = fs::absolute(waiver.place.file).lexically_normal();
    const fs::path written =
        named.lexically_relative(fs::absolute(waiver.location.file).lexically_normal().parent_path());
    if (found == named || (!fs::exists(named) && found.string().ends_with("/" + written.string()))) return i;
  }
  return std::nullopt;
}

bool read_allow(Statement& s, Program& program) {
  const Location location = s.peek().location;
  std::string what;
  while (s.peek().kind != Token::Kind::End && s.peek().kind != Token::Kind::String && !s.peek().is("at"))
    what += s.next().text;
  const std::string in_f32 = without_suffix(without_suffix(what, ".f32"), ".ftz");
  if (s.accept("at")) {
    const FindingKind kind = kind_named(what, location);
    program.waivers.push_back({kind, read_place(s), s.location()});
  } else if (what == name_of(FindingKind::OutsidePlan)) {
    program.allow_outside_plan = s.location();
  } else if (in_f32 == "tanh.approx") {
    program.approximations.insert(Approximation::Tanh);
  } else if (const HalfApproximation* half = half_approximation_named(what)) {
    program.approximations.insert(half->approximation);
  } else if (std::ranges::count(kFastApproximations, in_f32) > 0) {
    program.notes.push_back(
        fmt::format("{}: `allow {}` changes nothing, as `math fast` permits it{}", to_string(s.location()), what,
                    in_f32 == "ex2.approx" ? "; its 16-bit forms are `ex2.approx.f16` and `ex2.approx.bf16`" : ""));
    return true;
  } else {
    std::vector<std::string_view> names = {"tanh.approx"};
    for (const HalfApproximation& known : kHalfApproximations) names.push_back(known.name);
    throw InputError(location, fmt::format("expected `{}`, `outside-plan` or `KIND at \"FILE:LINE\"`, found `{}`",
                                           fmt::join(names, "`, `"), what));
  }
  return false;
}

}  // namespace tpcheck
