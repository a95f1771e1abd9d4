#pragma once

#include <functional>

#include "program/case.h"
#include "reference/strips/strip.h"

namespace tpcheck::reference::strips {

// Gives `sink` all of a node's elements in the first step, in strips, each with the index of its first. It is called on
// several threads, and may throw Declined. Returns false if anything was declined, or the node does not come from its
// leaves by operations on elements and whole rows alone.
bool evaluate(const Program& program, const Case& input, NodeId node,
              const std::function<void(int64_t, const Strip&)>& sink);

}  // namespace tpcheck::reference::strips
