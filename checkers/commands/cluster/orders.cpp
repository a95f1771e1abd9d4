#include "checkers/commands/cluster/orders.h"

#include "checkers/report/packing.h"

namespace tpcheck {

// It has constructors, so its fields cannot be counted.
template <class Self>
requires std::same_as<const Self, const Filling>
auto fields_of(Self& filling) {
  auto& [values, patches, steps] = filling;
  return std::tie(values, patches, steps);
}

namespace cluster {

// The files' contents are no text to be reworded.
using Parcel = std::pair<std::string, decltype(Result::files)>;

std::string pack(const Order& order) { return packed(order); }
Order order_in(std::string_view bytes) { return unpacked<Order>(bytes); }

std::string pack(Result result, const std::function<std::string(const std::string&)>& for_driver) {
  auto files = std::exchange(result.files, {});
  return packed(Parcel(packed(result, for_driver), std::move(files)));
}

Result result_in(std::string_view bytes) {
  auto [rest, files] = unpacked<Parcel>(bytes);
  auto result = unpacked<Result>(rest);
  result.files = std::move(files);
  return result;
}

}  // namespace cluster
}  // namespace tpcheck
