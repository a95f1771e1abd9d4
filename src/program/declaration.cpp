#include "program/declaration.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/arithmetic.h"
#include "core/overloaded.h"
#include "program/capacity.h"
#include "program/json_file.h"

namespace tpcheck {
namespace {

using enum Scalar;

constexpr std::array<std::string_view, 5> kRoleNames = {"Input", "Param", "Activation", "Output", "State"};
constexpr std::array kRoles = {Role::Input, Role::Param, Role::Computed, Role::Output, Role::State};
constexpr std::array<std::string_view, 8> kTypeNames = {"Int8", "Int16", "Int32", "Int64",
                                                        "Fp8",  "Bf16",  "Fp16",  "Fp32"};
constexpr std::array kTypes = {I8, I16, I32, I64, E4M3, BF16, F16, F32};
constexpr std::array<std::string_view, 3> kSpaceNames = {"Dram", "Hbm", "Sram"};
constexpr std::string_view kLayout = "RowMajorTiles";

template <class T, size_t kCount>
std::string_view name_among(const std::array<T, kCount>& values, const std::array<std::string_view, kCount>& names,
                            T value) {
  const auto index = static_cast<size_t>(std::ranges::find(values, value) - values.begin());
  return index < kCount ? names[index] : "";
}

template <class Read>
auto list_of(const Field& list, const Read& read) {
  std::vector<decltype(read(list))> items(list.length());
  for (size_t i = 0; i < items.size(); ++i) items[i] = read(list.item(i));
  return items;
}

Init read_init(const Field& field) {
  if (field.value() == "Zero") return init::Zero{};
  if (field.value() == "External") return init::External{};
  const std::string kind = field.value().is_object() && field.value().size() == 1 ? field.value().begin().key() : "";
  if (kind == "Pattern") return init::Pattern{field[kind]["modulus"].integer(1), field[kind]["shift"].integer()};
  if (kind == "Values") return init::Values{list_of(field[kind], [](const Field& item) { return item.integer(); })};
  if (kind == "FloatValues") return init::FloatValues{list_of(field[kind], std::mem_fn(&Field::bits))};
  if (kind == "ConstF") return init::ConstF{field[kind].bits()};
  if (kind == "RandomBf16") {
    return init::RandomBf16{static_cast<uint32_t>(field[kind]["seed"].integer(0, UINT32_MAX)),
                            static_cast<int32_t>(field[kind]["shift_milli"].integer(INT32_MIN, INT32_MAX))};
  }
  field.refuse(
      "\"Zero\", \"External\", or an object whose one key is Pattern, Values, FloatValues, ConstF or RandomBf16");
}

Declaration read_declaration(const Field& field, int64_t position) {
  if (field["id"].integer() != position) field["id"].refuse(fmt::format("{}, its position in the list", position));
  const auto length = [](const Field& of) { return of.integer(1, kMaxElements); };
  Declaration result = {.name = field["name"].text(),
                        .role = kRoles[field["role"].choice(kRoleNames)],
                        .elements = {length(field["elems"]["rows"]), length(field["elems"]["cols"])},
                        .tiles = {length(field["tiles"]["rows_t"]), length(field["tiles"]["cols_t"])},
                        .type = kTypes[field["dtype"].choice(kTypeNames)],
                        .space = kSpaces[field["space"].choice(kSpaceNames)],
                        .init = read_init(field["init"])};
  field["layout"].choice({kLayout});
  if (result.elements.rows > kMaxElements / result.elements.columns)
    field["elems"].refuse(fmt::format("at most {} elements", kMaxElements));
  if (field.has("range")) {
    const std::vector<int64_t> ends = list_of(field["range"], [](const Field& end) { return end.integer(); });
    if (ends.size() != 2 || ends[0] > ends[1]) field["range"].refuse("[LO, HI] with LO at most HI, or null");
    result.range = {ends[0], ends[1]};
  }
  if (field.has("chip")) result.chip = static_cast<int>(field["chip"].integer(0, UINT16_MAX));
  return result;
}

Json json_of(const Init& init) {
  return std::visit(Overloaded{
                        [](const init::Zero&) -> Json { return "Zero"; },
                        [](const init::External&) -> Json { return "External"; },
                        [](const init::Pattern& x) -> Json {
                          return {{"Pattern", {{"modulus", x.modulus}, {"shift", x.shift}}}};
                        },
                        [](const init::Values& x) -> Json {
                          return {{"Values", x.values}};
                        },
                        [](const init::FloatValues& x) -> Json {
                          return {{"FloatValues", x.bits}};
                        },
                        [](const init::ConstF& x) -> Json {
                          return {{"ConstF", x.bits}};
                        },
                        [](const init::RandomBf16& x) -> Json {
                          return {{"RandomBf16", {{"seed", x.seed}, {"shift_milli", x.shift_milli}}}};
                        },
                    },
                    init);
}

}  // namespace

Area Area::in_tiles(int side) const { return {count_parts(rows, side), count_parts(columns, side)}; }

Area area_of(const Shape& shape) {
  return shape.empty() ? Area{} : Area{element_count(shape) / shape.back(), shape.back()};
}

std::string_view role_name(Role role) { return name_among(kRoles, kRoleNames, role); }
std::string_view dtype_name(Scalar type) { return name_among(kTypes, kTypeNames, type); }

std::vector<Declaration> read_declarations(const std::filesystem::path& path) {
  Json list = read_json(path);
  if (list.is_object()) list = Json::array({std::move(list)});
  if (!list.is_array() || list.empty()) Field(list).refuse("a list of one or more tensor declarations");
  std::vector<Declaration> declarations;
  for (const Json& item : list) {
    try {
      declarations.push_back(read_declaration(Field(item), std::ssize(declarations)));
    } catch (const InputError& error) {
      const bool is_named = item.contains("name") && item.at("name").is_string();
      throw InputError({}, is_named ? fmt::format("`{}`: {}", item.at("name").get<std::string>(), error.what())
                                    : fmt::format("declaration {}: {}", declarations.size(), error.what()));
    }
  }
  return declarations;
}

std::string to_json(std::span<const Declaration> declarations) {
  Json list = Json::array();
  for (const Declaration& x : declarations) {
    Json item = {{"id", list.size()},
                 {"name", x.name},
                 {"role", role_name(x.role)},
                 {"elems", {{"rows", x.elements.rows}, {"cols", x.elements.columns}}},
                 {"tiles", {{"rows_t", x.tiles.rows}, {"cols_t", x.tiles.columns}}},
                 {"dtype", dtype_name(x.type)},
                 {"layout", kLayout},
                 {"space", name_among(kSpaces, kSpaceNames, x.space)},
                 {"init", json_of(x.init)},
                 {"range", x.range ? Json(*x.range) : Json()}};
    if (x.chip) item["chip"] = *x.chip;
    list.push_back(std::move(item));
  }
  return list.dump(2) + "\n";
}

}  // namespace tpcheck
