#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>

namespace tpcheck {

// Runs a job inside another program's process. The job gets a thread of its own, in the default floating-point
// environment, since a host may flush subnormals. The host's thread stays free for its signals and its callbacks.
class Background {
 public:
  // Returns when `job` has ended, and calls `poll` every few milliseconds until then. If that or an errand throws, the
  // job is interrupted, and the exception comes out here. Without a number of threads, the job uses every core.
  void run(const std::function<void()>& job, const std::function<void()>& poll = {}, int threads = 0);

  // For the job's threads: has the thread that called `run` do this, and waits for it.
  void on_caller(const std::function<void()>& errand);

 private:
  std::mutex one_errand_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* errand_ = nullptr;
  bool is_given_up_ = false;
};

}  // namespace tpcheck
