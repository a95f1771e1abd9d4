#include "checkers/fuzz/campaign.h"

#include <atomic>
#include <mutex>

#include "checkers/fuzz/offspring.h"
#include "checkers/witness/cost.h"
#include "checkers/witness/generators.h"
#include "checkers/witness/sizes.h"
#include "core/pipeline.h"

namespace tpcheck {
namespace {

// In the units of case_cost. Each tier of cases is ten times as dear as the last, and a tenth as common.
constexpr double kUsualCase = 1e4;
constexpr double kDearestCase = 1e7;
constexpr double kWorkInFlight = 4e7;
// Coverage keeps a launch on one thread.
constexpr double kDearestInspected = 3e6;
// One in this many is measured in any case, which keeps the worst error known, and tests the proofs.
constexpr int64_t kMeasuredShare = 16;

struct Parents {
  Pool::Parents novel;
  Pool::Parents leaders;
};

struct Turn {
  int64_t number = 0;
  std::shared_ptr<const Parents> parents;
  Trial trial;
  ptx::Inspection inspection;
  std::exception_ptr failure;
};

// A case draws on the pool as it was a fixed number of cases earlier. The pipeline holds no more than that, so the pool
// is ready in time, and no thread waits for a slow case.
class Runner {
 public:
  Runner(const Plan& plan, const Target& target, const Campaign& campaign)
      : plan_(plan), program_(plan.program), target_(target), campaign_(campaign), pool_(program_) {
    const double least_cost = case_cost(program_, largest_within(program_, 0));
    epoch_ = std::clamp<int64_t>(static_cast<int64_t>(kWorkInFlight / least_cost) / kEpochsInFlight, 1, 128);
  }

  void run() {
    std::vector<std::unique_ptr<Turn>> turns(kEpochsInFlight * epoch_);
    const auto begin = [&](size_t place) {
      if (is_over_ || !campaign_.goes_on(begun_)) return false;
      turns[place] = std::make_unique<Turn>(Turn{begun_, parents_for(begun_++)});
      return true;
    };
    const auto play = [&](size_t place) {
      if (!is_over_) this->play(*turns[place]);
    };
    const auto finish = [&](size_t place) {
      const std::unique_ptr<Turn> turn = std::move(turns[place]);
      if (!is_over_) this->finish(*turn);
    };
    Pipeline{turns.size(), begin, play, finish}.run();
  }

 private:
  static constexpr int64_t kEpochsInFlight = 4;

  std::shared_ptr<const Parents> parents_for(int64_t number) {
    const std::lock_guard lock(mutex_);
    const int64_t epoch = std::max<int64_t>(number / epoch_ - kEpochsInFlight, 0);
    snapshots_.erase(epoch - 1);
    return is_over_ ? nullptr : snapshots_.at(epoch);
  }

  Case case_for(const Turn& turn) const {
    const int64_t draw = turn.number * campaign_.shards + campaign_.shard;
    if (draw < std::ssize(campaign_.first)) return case_of(campaign_.first[draw]);
    Random random(campaign_.seed, "fuzz", draw);
    double limit = kUsualCase;
    while (limit < kDearestCase && random.below(10) == 0) limit *= 10;
    const Pool::Parents& from = random.below(2) == 0 ? turn.parents->novel : turn.parents->leaders;
    const auto new_case = [&] { return case_of(probe_of(program_, draw_recipe(program_, limit, random.bits()))); };
    if (from.empty() || random.below(2) == 0) return new_case();
    // Of two, the smaller is the cheaper parent.
    const Script* parent = from[random.below(std::ssize(from))].get();
    const Script* other = from[random.below(std::ssize(from))].get();
    if (other->bytes() < parent->bytes()) std::swap(parent, other);
    const double cost = case_cost(program_, parent->sizes);
    // A dear parent is taken as seldom as a new case of its cost.
    if (cost * static_cast<double>(parent->steps) > 10 * limit && parent->sizes != largest_within(program_, 0))
      return new_case();
    return offspring(program_, *parent, *other, std::max(limit, cost), random).to_case(program_);
  }

  void play(Turn& turn) const {
    try {
      Case input = case_for(turn);
      const bool is_inspected = case_cost(program_, input.sizes) <= kDearestInspected;
      turn.trial = assess(plan_, target_, std::move(input),
                          {.allowance = usual_allowance(plan_),
                           .needs_errors = campaign_.has_open_claims || turn.number % kMeasuredShare == 0,
                           .inspection = is_inspected ? &turn.inspection : nullptr});
    } catch (...) {
      turn.failure = std::current_exception();
    }
  }

  void finish(const Turn& turn) {
    if (turn.failure) std::rethrow_exception(turn.failure);
    pool_.consider(turn.trial, turn.inspection);
    is_over_ = !campaign_.take(turn.trial, pool_);
    if ((turn.number + 1) % epoch_ != 0) return;
    auto parents = std::make_shared<const Parents>(Parents{pool_.novel(), pool_.leaders()});
    const std::lock_guard lock(mutex_);
    snapshots_[(turn.number + 1) / epoch_] = std::move(parents);
  }

  const Plan& plan_;
  const Program& program_;
  const Target& target_;
  const Campaign& campaign_;
  Pool pool_;
  int64_t epoch_;
  int64_t begun_ = 0;
  std::atomic<bool> is_over_ = false;
  std::mutex mutex_;
  // By the number of epochs that they know.
  std::map<int64_t, std::shared_ptr<const Parents>> snapshots_ = {{0, std::make_shared<const Parents>()}};
};

}  // namespace

void run_campaign(const Plan& plan, const Target& target, const Campaign& campaign) {
  Runner(plan, target, campaign).run();
}

}  // namespace tpcheck
