#include "reference/givens.h"

#include "numeric/random.h"
#include "program/block_values.h"
#include "program/values.h"
#include "reference/evaluate.h"
#include "reference/ideal.h"

namespace tpcheck::reference {
namespace {

constexpr int64_t kEffort = 2'000'000;
constexpr double kNarrow = 0x1p-36;

// What an ideal rounds to, or nothing if it is too wide to tell. NaN where it is undefined.
std::optional<double> rounded_ideal(const Enclosure& ideal, const Rounding& rounding) {
  const auto round = [&](double x) { return round_to(x, rounding.type, direction_of(rounding), rounding.saturate); };
  if (!may_be_defined(ideal)) return kNaN;
  if (may_be(ideal, kNotANumber) || (rounding.type == Scalar::Bool && may_be_zero(ideal) && may_be_nonzero(ideal)))
    return std::nullopt;
  const double value = has_reals(ideal) ? round(least(ideal)) : round(representative(ideal));
  return !has_reals(ideal) || value == round(greatest(ideal)) ? std::optional(value + 0.0) : std::nullopt;
}

// Seed 0 gives the bits that spread most surely. A maximum drops NaN, so the others are needed too.
class Poison {
 public:
  Poison(Scalar type, uint64_t seed, Random random) : type_(type), random_(random) {
    const Format& format = format_of(type);
    const double beyond = format.has_infinity ? kInfinity : format.highest;
    const std::array<double, 5> values = {is_float(type) ? kNaN : format.highest, beyond,
                                          is_float(type) ? -beyond : format.lowest, format.highest, format.lowest};
    const size_t kind = seed == 0 ? 0 : random_.below(values.size() + 2);
    if (kind < values.size() || type == Scalar::Bool) bits_ = encode(values[kind % values.size()], type);
  }

  void put(std::byte* at) { store_bits(at, format_of(type_).bytes, bits_ ? *bits_ : random_.bits()); }

 private:
  Scalar type_;
  Random random_;
  std::optional<uint64_t> bits_;
};

// A value that rounds as the ideal does, where a narrow enclosure holds the boundary between two results. That is its
// member of fewest bits. Ends round outward, so an ideal that is exactly the boundary has it inside.
double beside_boundary(const Enclosure& ideal) {
  double boundary = may_be_zero(ideal) ? 0 : ideal.lo;
  for (int exponent = exponent_of(magnitude(ideal)); boundary != 0 && exponent >= quantum_of(ideal.lo); --exponent) {
    const double multiple = std::floor(ideal.hi / power_of_two(exponent)) * power_of_two(exponent);
    if (multiple < ideal.lo) continue;
    boundary = multiple;
    break;
  }
  return boundary == ideal.lo ? ideal.hi : boundary == ideal.hi ? ideal.lo : boundary;
}

std::vector<double> rounded_values(const Program& program, const Case& input, const TensorDecl& tensor) {
  const Shape shape = shape_at(tensor.shape, input.sizes);
  const Grid<Enclosure> grid = expanded(evaluate(program, input, {tensor.definition}).at(tensor.definition), shape);
  std::optional<Ideal> precise;
  std::vector<double> values(grid.size());
  for (int64_t i = 0; i < grid.size(); ++i) {
    std::optional<double> value = rounded_ideal(grid[i], tensor.type);
    if (!value) {
      if (!precise) precise.emplace(program, input, std::vector{tensor.definition}, kEffort);
      const Enclosure ideal = precise->refine(tensor.definition, i);
      value = rounded_ideal(ideal, tensor.type);
      if (!value && is_finite(ideal) && ideal.hi - ideal.lo <= kNarrow * std::max(mignitude(ideal), 1.0))
        value = rounded_ideal(point(beside_boundary(ideal)), tensor.type);
    }
    if (!value) {
      throw Unsupported(tensor.location, element_name(tensor.name, shape, i) +
                                             " lies at a jump of inexact values, as `3 / 10 <= 0.3` does, which no "
                                             "precision decides; compare or divide integers instead");
    }
    if (tensor.type.type == Scalar::I64 && std::abs(*value) > 0x1p53)
      throw Unsupported(tensor.location, "not supported yet: a `given` with an integer beyond 2^53");
    values[i] = *value;
  }
  return values;
}

Tensor computed(const Program& program, const Case& input, const TensorDecl& tensor, int64_t step) {
  const std::vector<double> values = rounded_values(program, input, tensor);
  const Scalar type = tensor.type.type;
  Tensor stored = Tensor::rounded(type, shape_at(tensor.shape, input.sizes), values);
  if (tensor.blocks) {
    if (!std::ranges::all_of(values, [](double x) { return std::isfinite(x); }))
      throw Unsupported(tensor.location, "not supported yet: undefined or infinite elements in a block format");
    return blocks_near(stored, tensor, value_range(tensor, box_of(input.sizes)));
  }
  if (std::ranges::none_of(values, [](double x) { return std::isnan(x); })) return stored;
  std::vector<std::byte> bytes(stored.bytes().begin(), stored.bytes().end());
  std::vector<bool> undefined(values.size());
  Poison poison(type, input.choice_seed, Random(input.choice_seed, tensor.name, step));
  for (size_t i = 0; i < values.size(); ++i) {
    undefined[i] = std::isnan(values[i]);
    if (undefined[i]) poison.put(&bytes[i * format_of(type).bytes]);
  }
  return Tensor(type, stored.shape(), std::move(bytes)).undefined_at(std::move(undefined));
}

void compute_givens(const Program& program, Case& input, int64_t step) {
  // The second tier starts from every tensor, those still to come too.
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    const TensorDecl& tensor = program.tensors[index];
    if (!tensor.is_structured() || input.values.contains(index)) continue;
    const Shape shape = shape_at(tensor.shape, input.sizes);
    input.values[index] = Tensor::rounded(tensor.type.type, shape, std::vector<double>(element_count(shape)));
  }
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    if (program.tensors[index].is_structured())
      input.values[index] = computed(program, input, program.tensors[index], step);
  }
}

}  // namespace

Case with_givens(const Program& program, Case input) {
  if (std::ranges::none_of(program.tensors, &TensorDecl::is_structured)) return input;
  compute_givens(program, input, 0);
  input.inputs_at = [&program, first = input](int64_t step) {
    Case now = first;
    if (step > 0) {
      take_inputs(now, first.inputs_at(step));
      compute_givens(program, now, step);
    }
    std::erase_if(now.values, [&](const auto& entry) { return program.tensors[entry.first].role != Role::Input; });
    return now.values;
  };
  return input;
}

Case read_case_with_givens(const Program& program, const CaseSource& source) {
  Case input = with_givens(program, read_case(program, source));
  require_same_givens(program, input, source);
  return input;
}

}  // namespace tpcheck::reference
