#include "bench/mutants/mutations.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <regex>
#include <sstream>

namespace tpcheck::bench {
namespace {

enum Kind : size_t { kBound, kPredicate, kRounding, kNarrowing, kConstant, kSwap };

struct Rewrite {
  Kind kind;
  std::regex pattern;
  std::string replacement;
};

Rewrite narrowing(std::string_view type) {
  return {kNarrowing, std::regex(R"(^((add|fma)[.\w]*\.f32 (%\w+),.*;)$)"),
          fmt::format("$1 {{ .reg .b16 narrow; cvt.rn.{0}.f32 narrow, $3; cvt.f32.{0} $3, narrow; }}", type)};
}

const std::vector<Rewrite>& rewrites() {
  static const std::vector<Rewrite> all = {
      {kBound, std::regex(R"(^setp\.([lg])t(\.[su]\d+))"), "setp.$1e$2"},
      {kBound, std::regex(R"(^setp\.([lg])e(\.[su]\d+))"), "setp.$1t$2"},
      {kPredicate, std::regex(R"(^@%)"), "@!%"},
      {kPredicate, std::regex(R"(^@!%)"), "@%"},
      {kPredicate, std::regex(R"(^and\.pred)"), "or.pred"},
      {kPredicate, std::regex(R"(^or\.pred)"), "and.pred"},
      {kPredicate, std::regex(R"(^setp\.eq\.)"), "setp.ne."},
      {kRounding, std::regex(R"(^(cvt|fma|div)\.rn(i?\.(ftz\.)?(f32|f16|bf16|bf16x2|s32)\b))"), "$1.rz$2"},
      {kRounding, std::regex(R"(^(add|sub|mul)((\.ftz)?\.f32))"), "$1.rz$2"},
      narrowing("f16"),
      narrowing("bf16"),
      {kSwap, std::regex(R"(^((sub|div|selp|setp\.[lg])[.\w]* %\w+), ([^,]+), ([^,;]+))"), "$1, $4, $3"},
      {kSwap, std::regex(R"(^((fma|mad)[.\w]* %\w+, [^,]+), ([^,]+), ([^,;]+))"), "$1, $4, $3"},
      {kSwap, std::regex(R"(^max\.)"), "min."},
      {kSwap, std::regex(R"(^min\.)"), "max."},
  };
  return all;
}

// A float grows by 2^-7 of itself, zero and infinity become 1, and an integer grows by 1.
std::optional<std::string> with_other_constant(const std::string& statement) {
  static const std::regex single(R"(\b0f([0-9A-F]{8})\b)");
  static const std::regex integer(R"(^(add|mul|mad|and|shl|shr|setp|mov)[.\w]*\.[sub](32|64) .*, (-?\d+)[,;])");
  std::smatch match;
  if (std::regex_search(statement, match, single)) {
    const auto value = std::bit_cast<float>(static_cast<uint32_t>(std::stoul(match[1], nullptr, 16)));
    const float other = value == 0 || !std::isfinite(value) ? 1 : value * (1 + 0x1p-7F);
    return std::string(statement).replace(match.position(1), 8, fmt::format("{:08X}", std::bit_cast<uint32_t>(other)));
  }
  if (!std::regex_search(statement, match, integer)) return std::nullopt;
  return std::string(statement).replace(match.position(3), match.length(3), std::to_string(std::stoll(match[3]) + 1));
}

// The statement on a line, with single spaces, and without the braces of inline assembly.
std::string statement_on(const std::string& line) {
  static const std::regex spaces(R"(\s+)");
  static const std::regex simple(R"(^ ?(\{ ?)?([@a-z][^;]*;) ?(\} ?)?$)");
  const std::string text = std::regex_replace(line, spaces, " ");
  std::smatch match;
  return std::regex_match(text, match, simple) && match[1].matched == match[3].matched ? match[2].str() : "";
}

std::string with_line(std::vector<std::string> lines, size_t place, const std::string& line) {
  lines[place] = line;
  return fmt::format("{}\n", fmt::join(lines, "\n"));
}

}  // namespace

std::vector<Mutant> mutants_of(const std::string& ptx, const std::vector<std::string>& kernels, size_t count,
                               Random random) {
  static const std::regex place(R"(^\s*\.loc\s+1 (\d+))");
  std::array<std::vector<std::pair<size_t, Mutant>>, kMutationKinds.size()> candidates;  // With their lines.
  std::vector<std::string> lines;
  std::istringstream stream(ptx);
  bool is_launched = false;
  int source_line = 0;
  for (std::string line; std::getline(stream, line); lines.push_back(line)) {
    if (line.find(".entry ") != std::string::npos) {
      is_launched = std::ranges::any_of(kernels, [&](const std::string& name) {
        return line.find(fmt::format("{}{}", name.size(), name)) != std::string::npos ||
               line.ends_with(" " + name + "(");
      });
    }
    if (std::smatch match; std::regex_search(line, match, place)) source_line = std::stoi(match[1]);
    const std::string statement = is_launched ? statement_on(line) : "";
    const auto add = [&](size_t kind, const std::string& after) {
      if (after != statement) candidates[kind].emplace_back(lines.size(), Mutant{kind, source_line, statement, after});
    };
    for (const Rewrite& rewrite : rewrites())
      add(rewrite.kind, std::regex_replace(statement, rewrite.pattern, rewrite.replacement));
    if (const auto changed = with_other_constant(statement)) add(kConstant, *changed);
  }
  std::vector<Mutant> mutants;
  for (auto& all : candidates) {
    for (size_t i = 0; i < std::min(count, all.size()); ++i) {
      std::swap(all[i], all[i + random.below(static_cast<int64_t>(all.size() - i))]);
      auto& [line, mutant] = all[i];
      mutant.ptx = with_line(lines, line, mutant.after);
      mutant.trapping_ptx = with_line(lines, line, "trap;");
      mutants.push_back(mutant);
    }
  }
  return mutants;
}

}  // namespace tpcheck::bench
