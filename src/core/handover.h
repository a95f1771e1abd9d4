#pragma once

#ifdef TPCHECK_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace tpcheck {

// oneTBB hands work from thread to thread in a library that the thread sanitizer cannot see. A Handover tells it of one
// order that oneTBB guarantees: what preceded `give` precedes what follows a later `take`. Otherwise it does nothing.
// The files that use it are not instrumented themselves, so no report has to be suppressed.
class Handover {
 public:
#ifdef TPCHECK_THREAD_SANITIZER
  void give() { __tsan_release(this); }
  void take() { __tsan_acquire(this); }
#else
  void give() {}
  void take() {}
#endif
};

// Takes from one Handover now, and gives to another when its scope ends.
class Between {
 public:
  Between(Handover& from, Handover& to) : to_(to) { from.take(); }
  Between(const Between&) = delete;
  ~Between() { to_.give(); }

 private:
  Handover& to_;
};

// Gives to one Handover now, and takes from another when its scope ends.
class Around {
 public:
  Around(Handover& start, Handover& end) : end_(end) { start.give(); }
  Around(const Around&) = delete;
  ~Around() { end_.take(); }

 private:
  Handover& end_;
};

}  // namespace tpcheck
