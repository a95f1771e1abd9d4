#include "core/pipeline.h"

#include <numeric>

#include "core/parallel.h"
#include "tests/support/test.h"

namespace tpcheck {
namespace {

TEST_CASE("a pipeline finishes its items in order, and never gives two the same place", "[threads]") {
  constexpr int64_t kItems = 2000;
  std::vector<std::vector<int64_t>> places(GENERATE(1, 5));
  int64_t begun = 0;
  int64_t shared_places = 0;
  std::vector<int64_t> sums;
  const auto begin = [&](size_t place) {
    shared_places += places[place].empty() ? 0 : 1;
    places[place].assign(8, begun);
    return begun++ < kItems;
  };
  const auto work = [&](size_t place) { parallel_for(8, 1, [&](int64_t i, int64_t) { places[place][i] += i; }); };
  const auto finish = [&](size_t place) {
    sums.push_back(std::accumulate(places[place].begin(), places[place].end(), int64_t{0}));
    places[place].clear();
  };
  Pipeline{places.size(), begin, work, finish}.run();
  CHECK(shared_places == 0);
  std::vector<int64_t> expected(kItems);
  for (int64_t i = 0; i < kItems; ++i) expected[i] = 8 * i + 28;
  CHECK((sums == expected));
}

}  // namespace
}  // namespace tpcheck
