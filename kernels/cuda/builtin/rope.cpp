#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/device/rope_arguments.h"

namespace tpcheck::cuda {

Value schedule(Step& step, const op::Rope& rope) {
  const Value x = to_native(step, Scalar::F32, step.operands[0]);
  const Value positions = cast(step, step.operands[1], Scalar::F32);
  Value result = step.allocate(Scalar::F32, step.shape);

  Shape pairs = step.shape;
  const int64_t count = pairs.back() /= 2;
  const Value frequencies = step.constant(frequencies_of(rope, count));

  View firsts = view_of(result);
  firsts.strides.back() = rope.interleaved ? 2 : 1;
  const int64_t partner = rope.interleaved ? 1 : count;
  const HostWalk walk(step, pairs, {firsts, firsts, view_of(positions, pairs), view_of(frequencies, pairs)});
  step.launch("rope", "rope", shape_for_threads(walk.places(kGroup)), [=](Addresses addresses) {
    return RopeArguments{walk.walk(addresses),
                         {result.array(addresses), result.array(addresses, partner)},
                         {x.array(addresses), x.array(addresses, partner)},
                         positions.array(addresses),
                         frequencies.array(addresses)};
  });
  return result;
}

}  // namespace tpcheck::cuda
