#include "program/machine.h"

#include <fmt/format.h>

#include <charconv>
#include <map>

#include "core/error.h"
#include "core/stray_text.h"
#include "program/json_file.h"
#include "program/spelling.h"

namespace tpcheck {
namespace {

constexpr std::array<std::string_view, 3> kSpaceKeys = {"dram", "hbm", "sram"};
constexpr std::array<std::string_view, 4> kUnitTypeNames = {"f64", "f32", "bf16", "bf16(sr)"};
constexpr std::array<Rounding, 4> kUnitTypes = {
    {{Scalar::F64}, {Scalar::F32}, {Scalar::BF16}, {Scalar::BF16, Rounding::Mode::Stochastic}}};
constexpr double kMostBytes = 0x1p50;

std::map<std::string, std::string_view, std::less<>> shipped_texts() {
  const std::map<std::string_view, std::string_view> files = {
#include "machines.inc"
  };
  std::map<std::string, std::string_view, std::less<>> texts;
  for (const auto& [file, text] : files) texts.emplace(file.substr(0, file.rfind('.')), text);
  return texts;
}

int64_t capacity_of(const Field& field) {
  if (field.value().is_number()) return field.integer(1, static_cast<int64_t>(kMostBytes));
  const std::map<std::string_view, double> units = {
      {"B", 1}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
  const std::string& text = field.text();
  double count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  const auto unit = units.find(end + (*end == ' ' ? 1 : 0));
  if (error != std::errc() || unit == units.end() || !(count * unit->second >= 1 && count * unit->second <= kMostBytes))
    field.refuse("a size such as \"520 MiB\", in B, KiB, MiB, GiB or TiB, of at most 1024 TiB" +
                 (*end == ',' ? "; for a decimal comma, write a point" : stray_remark(end)));
  return static_cast<int64_t>(count * unit->second);
}

// A key that the default machine lacks is a slip, which would otherwise change nothing unseen.
void overlay(Json& known, const Field& given) {
  if (!given.value().is_object()) given.refuse("an object");
  for (const auto& [key, value] : given.value().items()) {
    if (!known.contains(key)) {
      std::vector<std::string> keys;
      for (const auto& entry : known.items()) keys.push_back(entry.key());
      throw InputError(
          {}, fmt::format("there is no key `{}` beside {}{}", key, fmt::join(keys, ", "), suggestion(key, keys)));
    }
    if (known[key].is_object()) {
      overlay(known[key], given[key]);
    } else {
      known[key] = value;
    }
  }
}

Machine machine_of(const Json& given, const std::string& unnamed) {
  Json all = parse_json(shipped_texts().at(std::string(kDefaultMachine)));
  all["name"] = unnamed;
  overlay(all, Field(given));
  const Field root(all);
  Machine machine = {.name = root["name"].text(),
                     .tile = static_cast<int>(root["tile"].integer(16, kWidestTile)),
                     .units = root["units"].integer(1, 1 << 20),
                     .accumulator_tiles = static_cast<int>(root["accumulator_tiles"].integer(1, 64)),
                     .order = static_cast<Machine::Order>(root["order"].choice({"ascending", "by_tile"}))};
  if (!std::has_single_bit(static_cast<unsigned>(machine.tile))) root["tile"].refuse("16, 32, 64 or 128");
  for (const Space space : kSpaces)
    machine.capacity[space] = capacity_of(root["memory"][std::string(kSpaceKeys[static_cast<size_t>(space)])]);
  machine.spill = {root["spill"]["every"].integer(1, 1 << 30), kSpaces[root["spill"]["to"].choice(kSpaceKeys)],
                   kUnitTypes[1 + root["spill"]["type"].choice(std::span(kUnitTypeNames).subspan(1))]};
  machine.all_reduce = {root["all_reduce"]["order"].choice({"chips", "tree"}) == 1,
                        kUnitTypes[root["all_reduce"]["type"].choice(kUnitTypeNames)]};
  return machine;
}

}  // namespace

std::string_view name_of(Space space) {
  constexpr std::array<std::string_view, 3> kNames = {"DRAM", "HBM", "SRAM"};
  return kNames[static_cast<size_t>(space)];
}

std::vector<std::string> shipped_machines() { return keys_of(shipped_texts()); }

Machine shipped_machine(std::string_view name) {
  const auto texts = shipped_texts();
  const auto text = texts.find(name);
  if (text == texts.end()) {
    throw InputError({}, fmt::format("`{}` is not a machine: use one of {}, or a file's name in double quotes", name,
                                     fmt::join(shipped_machines(), ", ")));
  }
  return machine_of(parse_json(text->second), std::string(name));
}

Machine read_machine(const std::filesystem::path& path) {
  try {
    return machine_of(read_json(path), path.stem().string());
  } catch (const InputError& error) {
    throw InputError({}, fmt::format("the machine {}: {}", path.string(), error.what()));
  }
}

}  // namespace tpcheck
