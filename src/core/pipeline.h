#pragma once

#include <cstddef>
#include <functional>

namespace tpcheck {

// The stages of an item, which is known by its place: a number below `places` that no other unfinished item has.
struct Pipeline {
  size_t places = 1;
  std::function<bool(size_t)> begin;   // One item at a time. False if there are no more.
  std::function<void(size_t)> work;    // On the threads.
  std::function<void(size_t)> finish;  // One item at a time, in the order of their beginnings.

  void run() const;
};

}  // namespace tpcheck
