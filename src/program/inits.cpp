#include "program/inits.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <random>

#include "core/overloaded.h"
#include "program/capacity.h"
#include "program/values.h"

namespace tpcheck {
namespace {

// One value of an init, before it is stored.
using Element = std::variant<int64_t, double>;

// As `uniform_real_distribution<float>` of libstdc++ 12 has it. The standard fixes only the engine.
double random_bf16(uint32_t draw, int32_t shift_milli) {
  const float uniform = std::min(static_cast<float>(draw) * 0x1p-32F, 1 - 0x1p-24F);
  return round_to(uniform + static_cast<float>(shift_milli / 1000.0), Scalar::BF16);
}

// Gives the elements in order.
std::function<Element(int64_t)> elements_of(const Init& init) {
  using Source = std::function<Element(int64_t)>;
  return std::visit(
      Overloaded{
          [](const init::Pattern& x) -> Source { return [x](int64_t i) { return i % x.modulus + x.shift; }; },
          [](const init::Values& x) -> Source { return [&x](int64_t i) { return x.values[i]; }; },
          [](const init::FloatValues& x) -> Source {
            return [&x](int64_t i) { return std::bit_cast<double>(x.bits[i]); };
          },
          [](const init::ConstF& x) -> Source { return [x](int64_t) { return std::bit_cast<double>(x.bits); }; },
          [](const init::RandomBf16& x) -> Source {
            return [x, engine = std::mt19937(x.seed)](int64_t) mutable {
              return random_bf16(static_cast<uint32_t>(engine()), x.shift_milli);
            };
          },
          [](const auto&) -> Source { return [](int64_t) { return int64_t{0}; }; },
      },
      init);
}

double real_of(const Element& element) {
  return std::visit([](auto x) { return static_cast<double>(x); }, element);
}

// A double does not hold every i64.
uint64_t stored_bits(const Element& element, Scalar type) {
  const auto* whole = std::get_if<int64_t>(&element);
  return whole != nullptr && type == Scalar::I64 ? *whole : encode(stored_float(real_of(element), type), type);
}

// Why the element does not fit the declaration, or nothing.
std::string misfit_of(const Element& element, const Declaration& declaration) {
  const Format& format = format_of(declaration.type);
  const double value = real_of(element);
  const double stored = stored_float(value, declaration.type);
  const bool is_long = std::holds_alternative<int64_t>(element) && declaration.type == Scalar::I64;
  if (std::isnan(value)) return "which is not a number";
  const bool is_held =
      (stored >= format.lowest && stored <= format.highest) || (std::isinf(value) && format.has_infinity);
  if (!is_held && !is_long) {
    return fmt::format("which overflows {}, whose values are {} to {}", dtype_name(declaration.type), format.lowest,
                       format.highest);
  }
  if (!declaration.range) return "";
  const auto [lo, hi] = *declaration.range;
  const long double exact = is_long ? static_cast<long double>(std::get<int64_t>(element)) : stored;
  if (exact >= static_cast<long double>(lo) && exact <= static_cast<long double>(hi)) return "";
  return fmt::format("{}outside its range [{}, {}]", stored == value ? "" : fmt::format("stored as {}, ", stored), lo,
                     hi);
}

// How many of the first elements hold every value that there is.
int64_t distinct_count(const Declaration& declaration) {
  const int64_t count = declaration.elements.count();
  const auto of_list = [&](size_t length) {
    if (static_cast<int64_t>(length) != count) {
      throw InputError({}, fmt::format("its init has {} values, and {} x {} elements need {}", length,
                                       declaration.elements.rows, declaration.elements.columns, count));
    }
    return count;
  };
  return std::visit(Overloaded{
                        [&](const init::Pattern& x) { return std::min(x.modulus, count); },
                        [&](const init::Values& x) { return of_list(x.values.size()); },
                        [&](const init::FloatValues& x) { return of_list(x.bits.size()); },
                        [&](const init::RandomBf16&) { return count; },
                        [](const init::External&) -> int64_t { return 0; },
                        [](const auto&) -> int64_t { return 1; },
                    },
                    declaration.init);
}

}  // namespace

double stored_float(double value, Scalar type) {
  return is_float(type) ? round_to(round_to(value, Scalar::F32), type) : std::trunc(value) + 0.0;
}

bool check_init(const Declaration& declaration) {
  const bool starts_empty = declaration.role == Role::Output || declaration.role == Role::Computed;
  if (starts_empty && std::holds_alternative<init::Zero>(declaration.init)) return true;
  const int64_t count = distinct_count(declaration);
  bool is_finite = true;
  const auto require_fit = [&](int64_t index, const Element& element) {
    is_finite &= std::isfinite(real_of(element));
    const std::string misfit = misfit_of(element, declaration);
    if (misfit.empty()) return;
    throw InputError(
        {}, fmt::format("its init gives element {} the value {}, {}",
                        to_string(coordinates({declaration.elements.rows, declaration.elements.columns}, index)),
                        std::visit([](auto x) { return fmt::format("{}", x); }, element), misfit));
  };
  // Storing is monotone, so the ends of a pattern or of a draw stand for all between.
  if (const auto* pattern = std::get_if<init::Pattern>(&declaration.init)) {
    if (pattern->shift > INT64_MAX - (count - 1)) throw InputError({}, "its pattern overflows i64");
    for (const int64_t index : {int64_t{0}, count - 1}) require_fit(index, index + pattern->shift);
    return true;
  }
  if (const auto* random = std::get_if<init::RandomBf16>(&declaration.init)) {
    const auto fits = [&](uint32_t draw) {
      return misfit_of(random_bf16(draw, random->shift_milli), declaration).empty();
    };
    if (fits(0) && fits(UINT32_MAX)) return true;
    if (count > kMaxLoadedElements) throw InputError({}, "its init may draw values outside its range or its dtype");
  }
  const auto element_at = elements_of(declaration.init);
  for (int64_t index = 0; index < count; ++index) require_fit(index, element_at(index));
  return is_finite;
}

std::optional<Data> data_of(const Declaration& declaration) {
  const int64_t count = distinct_count(declaration);
  if (count != 1) return count == 0 ? std::nullopt : std::optional<Data>(data::Init{});
  const uint64_t bits = stored_bits(elements_of(declaration.init)(0), declaration.type);
  const double value = decode(bits, declaration.type);
  const bool is_long = declaration.type == Scalar::I64;
  if (is_long && std::abs(value) >= 0x1p53) return data::Init{};
  return data::Constant{{value, value, value, is_long ? std::to_string(static_cast<int64_t>(bits)) : ""}};
}

Tensor init_values(const Declaration& declaration) {
  const int width = format_of(declaration.type).bytes;
  const auto element_at = elements_of(declaration.init);
  std::vector<std::byte> bytes(declaration.elements.count() * width);
  for (int64_t i = 0; i < declaration.elements.count(); ++i)
    store_bits(&bytes[i * width], width, stored_bits(element_at(i), declaration.type));
  return {declaration.type, {declaration.elements.rows, declaration.elements.columns}, std::move(bytes)};
}

}  // namespace tpcheck
