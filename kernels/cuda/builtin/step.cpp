#include "kernels/cuda/builtin/step.h"

#include <algorithm>

#include "kernels/cuda/schedule.h"

namespace tpcheck::cuda {
namespace {

// From the inside out, without the axes of one element. Two axes merge where every view runs on from one to the next.
std::vector<Axis> merged_axes(const Shape& space, const std::vector<View>& views) {
  std::vector<Axis> axes;
  for (size_t index = space.size(); index-- > 0;) {
    if (space[index] == 1) continue;
    Axis axis = {.length = space[index]};
    bool runs_on = !axes.empty();
    for (size_t s = 0; s < views.size(); ++s) {
      axis.stride[s] = views[s].strides[index];
      runs_on = runs_on && axis.stride[s] == axes.back().stride[s] * axes.back().length;
    }
    if (runs_on) {
      axes.back().length *= axis.length;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({.length = 1});
  return axes;
}

}  // namespace

Array Value::array(Addresses addresses, int64_t start) const {
  const int bytes = format_of(type).bytes;
  return {std::bit_cast<void*>(addresses[buffer] + start * bytes), type, bytes};
}

View view_of(const Value& value) { return view_of(value, value.shape); }

View view_of(const Value& value, const Shape& space) {
  View view = {value, Shape(space.size())};
  int64_t stride = 1;
  for (size_t back = 1; back <= value.shape.size(); ++back) {
    const int64_t length = value.shape[value.shape.size() - back];
    view.strides[space.size() - back] = length == 1 ? 0 : stride;
    stride *= length;
  }
  return view;
}

Value Step::constant(const Tensor& tensor) {
  const BufferId buffer = job.add(holding(name, location, tensor));
  job.buffers[buffer].internal = true;
  return {buffer, tensor.type(), tensor.shape()};
}

Value Step::constant(std::span<const std::byte> bytes) {
  return constant(Tensor(Scalar::U8, {std::ssize(bytes)}, {bytes.begin(), bytes.end()}));
}

Value Step::allocate(Scalar of_type, Shape of_shape) {
  const BufferId buffer = job.add({name, location, of_type, of_shape});
  return {buffer, of_type, std::move(of_shape)};
}

Rounder Step::rounder(const Rounding& rounding) const {
  const Format& format = format_of(rounding.type);
  return {.rounding = rounding,
          .is_float = format.is_float,
          .precision = format.precision,
          .min_exponent = format.min_exponent,
          .lowest = format.lowest,
          .highest = format.highest,
          .overflow = format.has_infinity ? kInfinity : kNaN,
          .seed = seed};
}

Rounder at_step(Rounder rounder, Addresses addresses) {
  constexpr uint64_t kFarApart = 0xd1342543de82ef95;  // A thread adds its index to the seed.
  rounder.seed += addresses.step * kFarApart;
  return rounder;
}

ptx::LaunchShape shape_for_threads(int64_t threads) {
  const int64_t block = std::min<int64_t>(count_parts(threads, kWarp) * kWarp, kBlockThreads);
  return shape_for_blocks(count_parts(threads, block), static_cast<int>(block));
}

ptx::LaunchShape shape_for_blocks(int64_t blocks, int threads, int shared_bytes) {
  TPCHECK_ASSERT(blocks <= INT32_MAX);
  return {{static_cast<uint32_t>(blocks), 1, 1},
          {static_cast<uint32_t>(threads), 1, 1},
          static_cast<uint32_t>(shared_bytes)};
}

HostWalk::HostWalk(Step& step, const Shape& space, const std::vector<View>& views) {
  TPCHECK_ASSERT(views.size() <= kStreams);
  const std::vector<Axis> axes = merged_axes(space, views);
  const std::span<const Axis> outer = std::span(axes).subspan(1);
  walk_ = {
      .inner = axes[0], .outer_count = static_cast<int>(outer.size()), .rows = element_count(space) / axes[0].length};
  if (!outer.empty()) outer_axes_ = step.constant(std::as_bytes(outer));
}

MapArguments HostWalk::map(Addresses addresses, const std::vector<View>& views, MapArguments options) const {
  options.walk = walk(addresses);
  options.result = views[0].of.array(addresses, views[0].start);
  for (size_t i = 1; i < views.size(); ++i) options.operands[i - 1] = views[i].of.array(addresses, views[i].start);
  options.operand_count = static_cast<int>(views.size()) - 1;
  options.rounder = at_step(options.rounder, addresses);
  return options;
}

Walk HostWalk::walk(Addresses addresses) const {
  Walk walk = walk_;
  if (walk.outer_count > 0) walk.outer = outer_axes_.pointer<Axis>(addresses);
  return walk;
}

}  // namespace tpcheck::cuda
