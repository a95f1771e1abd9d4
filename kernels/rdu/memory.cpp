#include "kernels/rdu/memory.h"

#include <fmt/core.h>

#include <set>

#include "core/arithmetic.h"
#include "core/byte_size.h"
#include "device/names.h"
#include "kernels/rdu/allocations.h"

namespace tpcheck::rdu {
namespace {

// Follows what each chip holds from stage to stage.
class Planner {
 public:
  explicit Planner(const Schedule& schedule)
      : schedule_(schedule),
        rdu_(schedule.rdu),
        capacity_(rdu_.machine.capacity),
        all_(allocations_of(schedule)),
        starting_(std::max<size_t>(schedule.sites.size(), 1)),
        ending_(starting_.size()) {
    for (Allocation& allocation : all_) {
      starting_[allocation.first].push_back(&allocation);
      ending_[allocation.last].push_back(&allocation);
    }
  }

  // The declared spaces have the first claim on memory, and one unit's tiles the second. The rest takes what is left.
  MemoryPlan plan() {
    const auto is_declared = [](const Allocation& allocation) { return allocation.placement.space.has_value(); };
    const std::vector<Bytes> claimed = follow(
        is_declared, [&](Allocation& allocation) { require_room(allocation); }, 1);
    follow(
        std::not_fn(is_declared), [&](Allocation& allocation) { choose_space(allocation, claimed); }, 0);
    MemoryPlan result = {follow([](const Allocation&) { return true; }, [](Allocation&) {}, rdu_.machine.units)};
    for (const Allocation& allocation : all_) {
      if (allocation.tensor >= 0) result.spaces[allocation.tensor] = allocation.placement.space.value();
    }
    return result;
  }

 private:
  // Returns the peaks of the allocations that `counts`, with up to `units` at work. `admit` sees each before it starts.
  template <class Counts, class Admit>
  std::vector<Bytes> follow(const Counts& counts, const Admit& admit, int64_t units) {
    std::vector<Bytes> peaks(rdu_.chips);
    used_.assign(rdu_.chips, {});
    live_.clear();
    const auto change = [&](const Allocation& allocation, int sign) {
      for (int chip = 0; chip < rdu_.chips; ++chip)
        used_[chip][allocation.placement.space.value()] += sign * allocation.bytes[chip];
    };
    for (NodeId id = 0; id < std::ssize(starting_); ++id) {
      for (Allocation* allocation : starting_[id]) {
        if (!counts(*allocation)) continue;
        admit(*allocation);
        change(*allocation, 1);
        live_.insert(allocation);
      }
      for (int chip = 0; chip < rdu_.chips; ++chip) {
        const Bytes working = units == 0 || schedule_.sites.empty() ? Bytes() : tiles_at_work(id, chip, units);
        for (const Space space : kSpaces)
          peaks[chip][space] = std::max(peaks[chip][space], used_[chip][space] + working[space]);
      }
      for (const Allocation* allocation : ending_[id]) {
        if (live_.erase(allocation) > 0) change(*allocation, -1);
      }
    }
    return peaks;
  }

  Bytes tiles_at_work(NodeId id, int chip, int64_t units) const {
    const Schedule::Site& site = schedule_.sites[id];
    const bool is_split = site.split.along != Split::Along::Nothing;
    if (!site.demand || (is_split && chip >= site.split.shares.chips)) return {};
    Bytes bytes = site.demand->of_unit;
    const bool shares_jobs = is_split && site.split.along != Split::Along::Terms;
    units = std::min(units, count_parts(site.demand->jobs, shares_jobs ? site.split.shares.chips : 1));
    for (const Space space : kSpaces) {
      if (bytes[space] == 0) continue;
      units = std::min(units, (capacity_[space] - used_[chip][space]) / bytes[space]);
      if (units > 0) continue;
      const std::string subject = fmt::format("the tiles of the kernel for {}", buffer_names(schedule_.program)[id]);
      refuse(schedule_.program.nodes[id].location, subject, bytes[space], space, chip);
    }
    for (const Space space : kSpaces) bytes[space] *= units;
    return bytes;
  }

  // The first chip on which it does not fit, beside what is `claimed`.
  std::optional<int> full_chip(const Allocation& allocation, Space space, std::span<const Bytes> claimed = {}) const {
    for (int chip = 0; chip < rdu_.chips; ++chip) {
      const int64_t taken = used_[chip][space] + (claimed.empty() ? 0 : claimed[chip][space]);
      if (allocation.bytes[chip] > capacity_[space] - taken) return chip;
    }
    return std::nullopt;
  }

  void require_room(const Allocation& allocation, std::span<const Bytes> claimed = {}) const {
    const Space space = allocation.placement.space.value();
    if (const std::optional<int> chip = full_chip(allocation, space, claimed))
      refuse(allocation.location, allocation.name, allocation.bytes[*chip], space, *chip,
             claimed.empty() ? 0 : claimed[*chip][space]);
  }

  void choose_space(Allocation& allocation, std::span<const Bytes> claimed) const {
    allocation.placement.space = full_chip(allocation, Space::Hbm, claimed) ? Space::Dram : Space::Hbm;
    require_room(allocation, claimed);
  }

  [[noreturn]] void refuse(const Location& location, const std::string& subject, int64_t bytes, Space space, int chip,
                           int64_t claimed = 0) const {
    const Allocation* largest = nullptr;
    for (const Allocation* other : live_) {
      const bool is_there = other->placement.space == space && other->bytes[chip] > 0;
      if (is_there && (largest == nullptr || other->bytes[chip] > largest->bytes[chip])) largest = other;
    }
    std::string cause =
        fmt::format("too large for {0}: {1} would take {2} on chip {3}, and the model of the {4} has {5} of {0}",
                    name_of(space), subject, size_text(bytes), chip, rdu_.machine.name, size_text(capacity_[space]));
    if (const int64_t taken = used_[chip][space] + claimed; taken > 0)
      cause += fmt::format(", with {} in use", size_text(taken));
    if (largest != nullptr) cause += fmt::format(" ({} by {})", size_text(largest->bytes[chip]), largest->name);
    throw InputError(location, cause);
  }

  const Schedule& schedule_;
  const Rdu& rdu_;
  const Bytes& capacity_;
  std::vector<Allocation> all_;
  std::vector<std::vector<Allocation*>> starting_;  // At each stage.
  std::vector<std::vector<const Allocation*>> ending_;
  std::set<const Allocation*> live_;
  std::vector<Bytes> used_;
};

}  // namespace

MemoryPlan plan_memory(const Schedule& schedule) { return Planner(schedule).plan(); }

}  // namespace tpcheck::rdu
