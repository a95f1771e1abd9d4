// Rotary embedding. Proofs rely on the angle being one f32 product of the position and a correctly rounded frequency.
#include "device/arithmetic.h"
#include "kernels/rdu/machine/vector_unit.h"
#include "kernels/rdu/tiles/kernels.h"

namespace tpcheck::rdu {

void run(Stage& stage, const op::Rope& operation) {
  Shape pairs = stage.shape;
  const int64_t count = pairs.back() /= 2;
  const auto member = [&](const Layout& layout, int which) {
    const int last = layout.rank() - 1;
    return operation.interleaved ? layout.sliced(last, which, count, 2) : layout.sliced(last, which * count, count);
  };
  const View& x = stage.operands[0];
  const Sink result = stage.result();
  const Tensor table = stage.is_rehearsal ? Tensor() : frequencies_of(operation, count);
  const View frequencies = {&table, Scalar::F32, Layout::packed({&count, 1}).broadcast(pairs)};
  const View positions = stage.operands[1].with(stage.operands[1].layout.broadcast(pairs));
  stage.for_each_window(area_of(pairs), stage.side(), stage.side(), 16, [&](Unit& unit) {
    return [&, first = unit.tile<float>(), second = unit.tile<float>(), sines = unit.tile<float>(),
            cosines = unit.tile<float>()](const Window& window) mutable {
      load(positions, window, sines);
      load(frequencies, window, cosines);
      sines.each([&](int row, int column) { sines[row][column] = cosines[row][column] *= sines[row][column]; });
      for (int row = 0; row < window.rows; ++row) {
        apply(Library::Sin, sines[row], window.columns);
        apply(Library::Cos, cosines[row], window.columns);
      }
      load(x.with(member(x.layout, 0)), window, first);
      load(x.with(member(x.layout, 1)), window, second);
      first.each([&](int row, int column) {
        const float a = first[row][column];
        const float b = second[row][column];
        first[row][column] = std::fma(a, cosines[row][column], -b * sines[row][column]);
        second[row][column] = std::fma(b, cosines[row][column], a * sines[row][column]);
      });
      store(first, window, result.with(member(result.layout, 0)));
      store(second, window, result.with(member(result.layout, 1)));
    };
  });
}

}  // namespace tpcheck::rdu
