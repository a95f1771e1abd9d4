#include "kernels/rdu/machine/stage.h"

#include "core/arithmetic.h"
#include "core/parallel.h"
#include "data/encoded.h"
#include "kernels/rdu/product_plan.h"

namespace tpcheck::rdu {
namespace {

constexpr int64_t kWorkOfTask = 1 << 16;

}  // namespace

Stage::Stage(const Program& program, NodeId id, const Rdu& rdu, const Sizes& sizes, bool is_rehearsal, uint64_t seed)
    : program(program),
      id(id),
      rdu(rdu),
      sizes(sizes),
      is_rehearsal(is_rehearsal),
      shape(shape_at(program.nodes[id].shape, sizes)),
      type(program.nodes[id].type),
      seed_(seed) {}

Sink Stage::result() {
  if (!is_rehearsal) bytes_.resize(element_count(shape) * format_of(type).bytes);
  return {bytes_.data(), type, Layout::packed(shape)};
}

std::byte* Stage::encoded_result(const Encoding& encoding) {
  encoding_ = encoding;
  if (!is_rehearsal) bytes_.resize(element_count(byte_shape(encoding, shape)));
  return bytes_.data();
}

Tensor Stage::finish() {
  if (!encoding_) return {type, shape, std::move(bytes_)};
  return decoded(*encoding_, shape, Tensor(Scalar::U8, byte_shape(*encoding_, shape), std::move(bytes_)));
}

void Stage::spread(int64_t jobs, int64_t work, const Kernel<int64_t>& kernel) {
  if (is_rehearsal) {
    Unit unit(side(), seed_, true);
    kernel(unit);
    demand.jobs = std::max(demand.jobs, jobs);
    for (const Space space : kSpaces) demand.of_unit[space] = std::max(demand.of_unit[space], unit.used()[space]);
    return;
  }
  parallel_for(jobs, kWorkOfTask / work, [&](int64_t begin, int64_t end) {
    Unit unit(side(), seed_, false);
    const auto run = kernel(unit);
    for (int64_t job = begin; job < end; ++job) {
      unit.begin(job);
      run(job);
    }
  });
}

void Stage::for_each_window(const Area& area, int height, int width, int64_t work, const Kernel<Window>& kernel) {
  const int64_t across = count_parts(area.columns, width);
  const Window first = window_in(area, 0, 0, height, width);
  spread(count_parts(area.rows, height) * across, work * first.rows * first.columns, [&](Unit& unit) {
    return [&, run = kernel(unit)](int64_t job) {
      run(window_in(area, job / across * height, job % across * width, height, width));
    };
  });
}

void Stage::note(int64_t job, const Lapse& lapse) {
  const std::optional<Rounding>& declared = std::get<op::Matmul>(program.nodes[id].operation).accumulation.partials;
  if (declared && covers(*declared, lapse.rounding)) return;
  const std::scoped_lock lock(mutex_);
  if (!lapse_ || job < lapse_->first) lapse_ = {job, lapse};
}

}  // namespace tpcheck::rdu
