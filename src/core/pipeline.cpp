#include "core/pipeline.h"

#include <tbb/parallel_pipeline.h>

#include <vector>

#include "core/handover.h"
#include "core/interruption.h"

namespace tpcheck {

// At most `places` items are unfinished, and they finish in order, so the places can go round.
void Pipeline::run() const {
  Handover start;
  Handover end;
  Handover beginnings;
  Handover finishes;
  std::vector<Handover> items(places);
  size_t begun = 0;
  const auto first = [&](tbb::flow_control& flow) {
    const size_t place = begun++ % places;
    const Between stage(start, end), in_turn(beginnings, beginnings), item(items[place], items[place]);
    if (!begin(place)) flow.stop();
    return place;
  };
  const auto second = [&](size_t place) {
    const Between stage(start, end), item(items[place], items[place]);
    work(place);
    return place;
  };
  const auto third = [&](size_t place) {
    const Between stage(start, end), in_turn(finishes, finishes), item(items[place], items[place]);
    finish(place);
  };
  const Around all(start, end);
  using tbb::filter_mode;
  tbb::parallel_pipeline(places, tbb::make_filter<void, size_t>(filter_mode::serial_in_order, first) &
                                     tbb::make_filter<size_t, size_t>(filter_mode::parallel, second) &
                                     tbb::make_filter<size_t, void>(filter_mode::serial_in_order, third));
  end_if_interrupted();
}

}  // namespace tpcheck
