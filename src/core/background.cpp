#include "core/background.h"

#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <cfenv>
#include <thread>

#include "core/interruption.h"

namespace tpcheck {
namespace {

constexpr auto kBetweenPolls = std::chrono::milliseconds(20);

std::exception_ptr failure_of(const std::function<void()>& work) {
  try {
    if (work) work();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

void Background::run(const std::function<void()>& job, const std::function<void()>& poll, int threads) {
  tbb::task_group_context context;
  std::exception_ptr of_job;
  bool has_ended = false;
  std::thread worker([&] {
    // An arena passes the environment in which it was made on to its threads.
    std::fesetenv(FE_DFL_ENV);
    of_job = failure_of([&] {
      tbb::task_arena(threads > 0 ? threads : tbb::task_arena::automatic).execute([&] {
        tbb::task_group(context).run_and_wait(job);
      });
    });
    const std::lock_guard lock(mutex_);
    has_ended = true;
    changed_.notify_all();
  });

  std::exception_ptr of_caller;
  auto next_poll = std::chrono::steady_clock::now() + kBetweenPolls;
  for (std::unique_lock lock(mutex_); !of_caller;) {
    changed_.wait_until(lock, next_poll, [&] { return has_ended || errand_ != nullptr; });
    if (has_ended) break;
    const std::function<void()>* errand = errand_;
    lock.unlock();
    if (errand != nullptr) of_caller = failure_of(*errand);
    if (const auto now = std::chrono::steady_clock::now(); !of_caller && now >= next_poll) {
      of_caller = failure_of(poll);
      next_poll = now + kBetweenPolls;
    }
    if (of_caller) context.cancel_group_execution();
    lock.lock();
    is_given_up_ = of_caller != nullptr;
    if (errand != nullptr) errand_ = nullptr;
    changed_.notify_all();
  }
  worker.join();
  if (of_caller || of_job) std::rethrow_exception(of_caller ? of_caller : of_job);
}

void Background::on_caller(const std::function<void()>& errand) {
  const std::lock_guard turn(one_errand_);
  std::unique_lock lock(mutex_);
  errand_ = &errand;
  changed_.notify_all();
  changed_.wait(lock, [&] { return errand_ == nullptr || is_given_up_; });
  if (is_given_up_) throw Interrupted();
}

}  // namespace tpcheck
