#pragma once

#include <map>

#include "kernels/rdu/schedule.h"

namespace tpcheck::rdu {

// A tensor of which each chip holds only its share of one axis.
struct Shards {
  int axis = 0;
  Shares shares;

  Shape shape_on(int chip, Shape whole) const {
    whole[axis] = std::clamp<int64_t>(whole[axis] - chip * shares.each, 0, shares.each);
    return whole;
  }
};

// By index into `Program::tensors`: the inputs and params that only one product reads, along the axis that it splits.
// Any other tensor is on every chip, or on the one that it declares.
std::map<int, Shards> sharded_tensors(const Schedule& schedule);

}  // namespace tpcheck::rdu
