// Rotary embedding. A thread turns a few neighbouring pairs. Proofs rely on the angle being one f32 product of the
// position and a correctly rounded frequency, and on the library's sine and cosine.
#include "kernels/cuda/device/rope_arguments.h"
#include "kernels/cuda/device/walk.cuh"

namespace tpcheck::cuda {

extern "C" __global__ void rope(const RopeArguments rope) {
  const Place place = locate(rope.walk, thread_index(), kGroup);
  if (place.count == 0) return;
  Group<float> x[2];
  with_codec(NativeTypes<float>{}, rope.operands[0].type, [&]<class C>(C) {
    for (int side = 0; side < 2; ++side) {
      const auto words = Strip<typename C::Word>(rope.operands[side], rope.walk, place, 1).read();
      for (int i = 0; i < kGroup; ++i) x[side].at[i] = C::decode(words.at[i]);
    }
  });
  const Group<float> positions = Strip<float>(rope.positions, rope.walk, place, 2).read();
  const Group<float> frequencies = Strip<float>(rope.frequencies, rope.walk, place, 3).read();
  Group<float> y[2];
#pragma unroll
  for (int i = 0; i < kGroup; ++i) {
    float sine, cosine;
    sincosf(positions.at[i] * frequencies.at[i], &sine, &cosine);
    y[0].at[i] = fmaf(x[0].at[i], cosine, -x[1].at[i] * sine);
    y[1].at[i] = fmaf(x[1].at[i], cosine, x[0].at[i] * sine);
  }
  for (int side = 0; side < 2; ++side) Strip<float>(rope.results[side], rope.walk, place, 0).write(y[side]);
}

}  // namespace tpcheck::cuda
