// `tensors`: a program's tensors as declarations.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "checkers/commands/invocation.h"
#include "checkers/commands/targets.h"
#include "data/rearranged.h"
#include "kernels/rdu/memory.h"
#include "kernels/rdu/shards.h"
#include "program/inits.h"
#include "program/validity.h"
#include "program/values.h"

namespace tpcheck {
namespace {

constexpr int64_t kMostListed = 1 << 22;

// The narrowest that holds its values, where there is one.
Scalar dtype_for(Scalar type) {
  if (!dtype_name(type).empty()) return type;
  if (is_float(type)) return type == Scalar::E5M2 ? Scalar::F16 : Scalar::F32;
  return type == Scalar::Bool ? Scalar::I8 : Scalar::I16;
}

class Lister {
 public:
  Lister(const Program& program, const std::optional<Rdu>& rdu, uint64_t seed, ProgramReport& report)
      : program_(program),
        seed_(seed),
        sizes_(program.largest_sizes()),
        side_(rdu ? rdu->machine.tile : program.declared_tile.value_or(kCudaTile)),
        report_(report) {
    if (!rdu) return;
    const rdu::Schedule schedule(program, *rdu, sizes_);
    spaces_ = rdu::plan_memory(schedule).spaces;
    sharded_ = rdu::sharded_tensors(schedule);
  }

  std::vector<Declaration> list() {
    std::vector<Declaration> all;
    for (int index = 0; index < std::ssize(program_.tensors); ++index) {
      const TensorDecl& tensor = program_.tensors[index];
      const Shape shape = shape_at(tensor.shape, sizes_);
      Declaration whole = tensor.declared ? *tensor.declared : declaration_of(index);
      if (tensor.declared) whole.type = tensor.type.type;
      const auto add = [&](Declaration part, const Shape& lengths, const Shape& first) {
        part.elements = area_of(lengths);
        part.tiles = part.elements.in_tiles(side_);
        if (tensor.data && (!tensor.declared || lengths != shape)) part.init = init_of(tensor, part, lengths, first);
        all.push_back(std::move(part));
      };
      const auto shards = sharded_.find(index);
      if (shards == sharded_.end()) add(whole, shape, Shape(shape.size()));
      for (int chip = 0; shards != sharded_.end() && chip < shards->second.shares.chips; ++chip) {
        Declaration part = whole;
        part.name += fmt::format("_c{}", chip);
        if (program_.find_tensor(part.name)) {
          throw InputError(tensor.location,
                           fmt::format("a shard of `{}` would have the name of the tensor `{}`: rename that",
                                       tensor.name, part.name));
        }
        part.chip = chip;
        Shape first(shape.size());
        first[shards->second.axis] = chip * shards->second.shares.each;
        add(std::move(part), shards->second.shape_on(chip, shape), first);
      }
    }
    return all;
  }

 private:
  void note(const TensorDecl& tensor, const std::string& text) {
    report_.note_once(fmt::format("`{}` {}", tensor.name, text));
  }

  // All but its shape and its init.
  Declaration declaration_of(int index) {
    const TensorDecl& tensor = program_.tensors[index];
    const Scalar type = tensor.type.type;
    const bool starts_filled = tensor.is_input_or_param() || tensor.role == Role::State;
    Declaration result = {
        .name = tensor.name,
        .role = tensor.role == Role::Scratch ? Role::Computed : tensor.role,
        .type = dtype_for(type),
        .space = tensor.placement.space.value_or(spaces_.contains(index) ? spaces_.at(index) : Space::Hbm),
        .init = starts_filled ? Init(init::External{}) : Init(),
        .chip = tensor.placement.chip};
    if (tensor.blocks || result.type != type) {
      note(tensor, fmt::format("is {}, which declarations lack, and is written as {}",
                               tensor.blocks ? name_of(*tensor.blocks) : name_of(type), dtype_name(result.type)));
    }
    const Format& format = format_of(type);
    if (result.type != type && !format.is_float) result.range = {format.lowest, format.highest};
    if (!tensor.range) return result;
    // The least range of integers that holds the declared one.
    const Number lo = tensor.range->lo.value(sizes_);
    const Number hi = tensor.range->hi.value(sizes_);
    const auto whole = [](const Number& end, double outward) -> std::optional<int64_t> {
      int64_t exact = 0;
      const char* last = end.ratio.data() + end.ratio.size();
      if (const auto parsed = std::from_chars(end.ratio.data(), last, exact);
          parsed.ec == std::errc() && parsed.ptr == last)
        return exact;
      return std::abs(outward) < 0x1p63 ? std::optional(static_cast<int64_t>(outward)) : std::nullopt;
    };
    const std::optional<int64_t> least = whole(lo, std::floor(lo.lo));
    const std::optional<int64_t> greatest = whole(hi, std::ceil(hi.hi));
    if (least && greatest && result.range) {
      result.range = {std::max(*least, result.range->first), std::min(*greatest, result.range->second)};
    } else if (least && greatest) {
      result.range = {*least, *greatest};
    }
    return result;
  }

  // The bits of the number as it was written, if an init stores that as the program does.
  static uint64_t float_bits(const Number* written, double stored, Scalar type) {
    return std::bit_cast<uint64_t>(written && stored_float(written->nearest, type) == stored ? written->nearest
                                                                                             : stored);
  }

  Init init_of(const TensorDecl& tensor, const Declaration& part, const Shape& shape, const Shape& first) {
    const auto* constant = tensor.blocks ? nullptr : std::get_if<data::Constant>(&*tensor.data);
    if (constant != nullptr) {
      TensorDecl one = tensor;
      one.shape.clear();
      const Tensor value = data_values(one, sizes_, 0);
      if (value.bits(0) == 0) return init::Zero{};
      if (!is_float(value.type())) return init::Pattern{1, whole_value(value, 0)};
      return init::ConstF{float_bits(&constant->value, value.value(0), part.type)};
    }
    if (tensor.loaded() != nullptr) return init::External{};
    if (element_count(shape_at(tensor.shape, sizes_)) > kMostListed) {
      note(tensor, fmt::format("has more than {} values, too many to list, and is written as External", kMostListed));
      return init::External{};
    }
    const Tensor all = data_values(tensor, sizes_, tensor.varies() ? seed_ : 0).without_encoding();
    const Tensor values = shape == all.shape() ? all : window(all, shape, first);
    const auto* list = shape == all.shape() ? std::get_if<data::List>(&*tensor.data) : nullptr;
    const bool is_whole = !is_float(values.type()) || std::holds_alternative<init::Values>(part.init) ||
                          std::holds_alternative<init::Pattern>(part.init);
    init::Values wholes;
    init::FloatValues floats;
    for (int64_t i = 0; i < values.size(); ++i) {
      if (!is_whole) {
        floats.bits.push_back(float_bits(list ? &list->values[i] : nullptr, values.value(i), part.type));
      } else {
        wholes.values.push_back(whole_value(values, i));
      }
    }
    return is_whole ? Init(std::move(wholes)) : Init(std::move(floats));
  }

  static int64_t whole_value(const Tensor& values, int64_t index) {
    return values.type() == Scalar::I64 ? static_cast<int64_t>(values.bits(index))
                                        : static_cast<int64_t>(values.value(index));
  }

  const Program& program_;
  uint64_t seed_;
  Sizes sizes_;
  int side_;
  ProgramReport& report_;
  std::map<int, Space> spaces_;
  std::map<int, rdu::Shards> sharded_;
};

}  // namespace

std::pair<std::string, ProgramReport> tensors(const std::filesystem::path& path, const Options& given) {
  Options options = given;
  options.parsing.may_only_declare = true;
  Invocation invocation(options);
  std::string json;
  ProgramReport result = invocation.with_program(path, [&](const Program& program, ProgramReport& report) {
    invocation.require_dims_used();
    const std::vector<TargetSpec> targets = targets_of(program, options);
    const auto rdu = std::ranges::find_if(targets, [](const TargetSpec& target) { return target.rdu.has_value(); });
    if (rdu != targets.end()) report_machine(program, *rdu, std::nullopt, report);
    json = to_json(Lister(program, rdu == targets.end() ? std::nullopt : rdu->rdu, options.seed, report).list());
  });
  return {std::move(json), std::move(result)};
}

}  // namespace tpcheck
