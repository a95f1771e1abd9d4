#include "checkers/witness/worst/attention_head.h"

#include "checkers/witness/worst/feed.h"
#include "data/rearranged.h"
#include "reference/attention.h"

namespace tpcheck::witness {
namespace {

using namespace reference;

constexpr double kMostElements = 0x1p25;  // Of an operand, for a unit of effort.
// A key whose bias is this far below another's counts as hidden.
constexpr double kHidingBias = 8;

std::vector<int64_t> visible_keys(const Site& site, int64_t count, std::map<int, Tensor>& assumed) {
  const Node& node = site.node();
  Row biases(count);
  const auto mask = node.operands.size() > kMask ? assumed_values(site, node.operands[kMask], assumed) : std::nullopt;
  if (mask) {
    const int64_t width = site.shape_of(node.operands[kMask]).back();
    std::copy_n(mask->end() - width, width, biases.begin());
    if (width == 1) biases.assign(count, 0);
    if (has_bool_mask(site.program(), node)) std::ranges::replace(biases, 0, width == 1 ? 0 : -kInfinity);
  }
  const double top = std::ranges::max(biases);
  std::vector<int64_t> visible;
  for (int64_t key = 0; key < count; ++key) {
    if (biases[key] > top - kHidingBias) visible.push_back(key);
  }
  return visible;
}

}  // namespace

std::optional<AttentionSite> AttentionSite::of(const Site& site) {
  const Node& node = site.node();
  std::array<Socket, 3> sockets;
  for (const int operand : {kQueries, kKeys, kValues}) {
    const std::optional<Socket> socket = socket_of(site, node.operands[operand]);
    if (!socket || site.program().tensors[socket->tensor].blocks ||
        static_cast<double>(element_count(socket->shape)) > kMostElements * site.effort)
      return std::nullopt;
    sockets[operand] = *socket;
  }
  AttentionSite attention = {site, sockets[kQueries], sockets[kKeys], sockets[kValues]};
  const std::optional<Row> scale = assumed_values(site, node.operands[kScale], attention.assumed);
  if (!scale || !std::isnormal(scale->front())) return std::nullopt;
  attention.scale = round_to(scale->front(), Scalar::F32);
  attention.visible = visible_keys(site, attention.keys.shape.rbegin()[1], attention.assumed);
  return attention.visible.empty() ? std::nullopt : std::optional(std::move(attention));
}

// A hidden key is a copy of a visible one, for the queries that see it.
Construction AttentionSite::construction(std::string origin, const Head& head) const {
  std::vector<size_t> ranks(keys.shape.rbegin()[1]);
  for (size_t key = 0; key < ranks.size(); ++key) ranks[key] = key % visible.size();
  for (size_t rank = 0; rank < visible.size(); ++rank) ranks[visible[rank]] = rank;

  Construction construction = {std::move(origin), assumed};
  const auto plug = [&](const Socket& socket, const auto& element) {
    const auto width = static_cast<size_t>(socket.shape.back());
    Row all(element_count(socket.shape));
    for (size_t i = 0; i < all.size(); ++i) all[i] = element(ranks[i / width % ranks.size()], i % width);
    const Tensor own = plugged(site, socket, all);
    const auto [before, is_new] = construction.values.emplace(socket.tensor, own);
    // Where q, k and v are parts of one tensor, each leaves the rest at the value nearest to zero.
    if (!is_new) before->second = overlaid(before->second, own, clamped(0, site.range_of(socket.tensor)));
  };
  plug(queries, [&](size_t, size_t d) { return head.query[d]; });
  plug(keys, [&](size_t rank, size_t d) { return head.kinds[head.keys[rank]][d]; });
  plug(values, [&](size_t rank, size_t e) {
    return head.value_rows.empty() ? head.values[rank] : head.value_rows[head.keys[rank]][e];
  });
  return construction;
}

}  // namespace tpcheck::witness
