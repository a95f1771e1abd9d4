#include "core/parallel.h"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <algorithm>

#include "core/arithmetic.h"
#include "core/handover.h"
#include "core/interruption.h"

namespace tpcheck {

void end_if_interrupted() {
  if (tbb::is_current_task_group_canceling()) throw Interrupted();
}

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
  end_if_interrupted();
  if (count <= 0) return;
  grain = std::max<int64_t>(grain, 1);
  if (count <= grain) return body(0, count);
  Handover start;
  Handover end;
  const Around loop(start, end);
  const auto run_part = [&](int64_t part) {
    const Between own(start, end);
    body(part * grain, std::min(count, (part + 1) * grain));
  };
  tbb::task_group_context context;
  // Isolation keeps a waiting thread from starting another part of an enclosing loop on top of its own.
  tbb::this_task_arena::isolate([&] { tbb::parallel_for(int64_t{0}, count_parts(count, grain), run_part, context); });
  // Parts were left out, so the caller must not go on.
  if (context.is_group_execution_cancelled()) throw Interrupted();
}

}  // namespace tpcheck
