#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/arithmetic.h"
#include "device/job.h"
#include "kernels/cuda/builtin/modules.h"
#include "kernels/cuda/device/arguments.h"

namespace tpcheck::cuda {

// A packed tensor in a buffer.
struct Value {
  BufferId buffer = 0;
  Scalar type = Scalar::F32;
  Shape shape;
  std::optional<Encoding> encoding;  // The buffer holds codes and scales, which decode to `type` and `shape`.

  // For a kernel, from element `start` on.
  Array array(Addresses addresses, int64_t start = 0) const;
  template <class T>
  T* pointer(Addresses addresses) const {
    return static_cast<T*>(array(addresses).data);
  }
};

// Elements of a buffer, laid over some index space.
struct View {
  Value of;
  Shape strides;  // For each axis of the space.
  int64_t start = 0;
};

// The value over its own shape, or broadcast to `space`.
View view_of(const Value& value);
View view_of(const Value& value, const Shape& space);

// The work for one node: what it computes, and the job that takes its buffers and calls.
struct Step {
  Job& job;
  std::string name;
  Location location;
  Scalar type = Scalar::F32;
  Shape shape;
  uint64_t seed = 0;
  std::vector<Value> operands;

  Value constant(const Tensor& tensor);
  // The bytes of some structs, for a kernel to read.
  Value constant(std::span<const std::byte> bytes);
  Value allocate(Scalar of_type, Shape of_shape);
  Rounder rounder(const Rounding& rounding) const;

  // `arguments` makes the kernel's one parameter from the buffers' addresses.
  template <class Arguments>
  void launch(std::string_view family, std::string kernel, const ptx::LaunchShape& launch_shape,
              const Arguments& arguments) {
    job.calls.push_back({&builtin_module(family), kernel, launch_shape,
                         [arguments](Addresses addresses) { return KernelArguments{bytes_of(arguments(addresses))}; },
                         location, std::move(kernel)});
  }
};

// A rounder from `Step::rounder`, as a kernel takes it: stochastic rounding draws anew at each step of a run.
Rounder at_step(Rounder rounder, Addresses addresses);

// Whole warps, with at least this many threads.
ptx::LaunchShape shape_for_threads(int64_t threads);
ptx::LaunchShape shape_for_blocks(int64_t blocks, int threads, int shared_bytes = 0);

// A Walk over `space`, with as few axes as the views allow. The first view is the result's.
class HostWalk {
 public:
  HostWalk(Step& step, const Shape& space, const std::vector<View>& views);

  Walk walk(Addresses addresses) const;
  // `options` with this walk, and with the arrays of the views that it was made from.
  MapArguments map(Addresses addresses, const std::vector<View>& views, MapArguments options = {}) const;
  // The number of places of `width` elements.
  int64_t places(int width) const { return walk_.rows * count_parts(walk_.inner.length, width); }

 private:
  Walk walk_ = {};
  Value outer_axes_;
};

}  // namespace tpcheck::cuda
