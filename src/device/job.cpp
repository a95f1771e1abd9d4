#include "device/job.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tpcheck {

BufferId Job::add(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(buffers.size()) - 1;
}

KernelArguments arguments_of(const Job& job, size_t call, Addresses addresses, const StepRequest& request) {
  KernelArguments arguments = job.calls[call].arguments(addresses);
  const auto end = request.arguments.lower_bound({call + 1, 0, 0});
  for (auto given = request.arguments.lower_bound({call, 0, 0}); given != end; ++given) {
    const auto& [ignored, parameter, offset] = given->first;
    std::ranges::copy(given->second, &arguments[parameter][offset]);
  }
  return arguments;
}

std::optional<Finding> find_unwritten(const Buffer& buffer, const std::function<size_t(size_t)>& first_undefined) {
  size_t byte = first_undefined(0);
  for (const ByteRange& gap : buffer.gaps) {
    if (byte >= gap.begin && byte < gap.end) byte = first_undefined(gap.end);
  }
  if (byte >= buffer.bytes()) return std::nullopt;

  const Layout layout = buffer.layout.value_or(Layout::packed(buffer.shape, format_of(buffer.type).bytes));
  const int64_t element = layout.index_at(static_cast<int64_t>(byte)).value_or(0);
  const std::string index = layout.shape.empty() ? "" : to_string(coordinates(layout.shape, element));
  const std::string place = buffer.encoded ? fmt::format("byte {} of {}", byte, buffer.name) : buffer.name + index;
  return Finding{.kind = FindingKind::Unwritten,
                 .message = "no launch writes a defined value to " + place,
                 .source = buffer.location,
                 .tensor = buffer.name};
}

}  // namespace tpcheck
