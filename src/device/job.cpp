#include "device/job.h"

#include <fmt/core.h>

#include <utility>

namespace tpcheck {

BufferId Job::add(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(buffers.size()) - 1;
}

Finding unwritten(const Buffer& buffer, int64_t element) {
  const std::string index = buffer.shape.empty() ? "" : to_string(coordinates(buffer.shape, element));
  return {.kind = FindingKind::Unwritten,
          .message = fmt::format("no launch writes a defined value to {}{}", buffer.name, index),
          .source = buffer.location,
          .tensor = buffer.name};
}

}  // namespace tpcheck
