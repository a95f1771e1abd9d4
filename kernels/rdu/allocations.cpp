#include "kernels/rdu/allocations.h"

#include <fmt/core.h>

#include "data/encoded.h"
#include "device/names.h"
#include "kernels/rdu/shards.h"
#include "program/capacity.h"

namespace tpcheck::rdu {
namespace {

class Lister {
 public:
  explicit Lister(const Schedule& schedule)
      : schedule_(schedule),
        program_(schedule.program),
        rdu_(schedule.rdu),
        end_(std::max(static_cast<NodeId>(program_.nodes.size()) - 1, 0)),
        names_(buffer_names(program_)),
        sharded_(sharded_tensors(schedule)),
        last_read_(program_.nodes.size()),
        is_listed_(program_.nodes.size()) {
    for (NodeId id = 0; id < std::ssize(program_.nodes); ++id) {
      last_read_[id] = id;
      for (const NodeId operand : program_.nodes[id].operands) last_read_[operand] = id;
    }
    // A pattern of loads keeps its buffer alive.
    for (auto id = std::ssize(program_.nodes); id-- > 0;) {
      NodeId& of_owner = last_read_[schedule.sites[id].owner];
      of_owner = std::max(of_owner, last_read_[id]);
    }
  }

  std::vector<Allocation> list() && {
    // What lasts goes first, and so has the first claim on a buffer.
    for (const bool lasts : {true, false}) {
      for (int index = 0; index < std::ssize(program_.tensors); ++index) {
        if (lasts == (program_.tensors[index].role != Role::Computed)) add_tensor(index);
      }
    }
    for (NodeId id = 0; id < std::ssize(program_.nodes); ++id) {
      if (schedule_.sites[id].demand) add_stage(id);
    }
    return std::move(all_);
  }

 private:
  int64_t bytes_of(const Shape& shape, Scalar type, const std::optional<Encoding>& encoding) const {
    if (element_count(shape) == 0) return 0;
    if (encoding) return element_count(byte_shape(*encoding, shape));
    const int side = rdu_.machine.tile;
    return area_of(shape).in_tiles(side).count() * side * side * format_of(type).bytes;
  }

  int64_t bytes_of(NodeId id) const {
    const Node& node = program_.nodes[id];
    const auto* quantize = std::get_if<op::Quantize>(&node.operation);
    return bytes_of(shape_at(node.shape, schedule_.sizes), node.type,
                    quantize ? std::optional(quantize->encoding) : std::nullopt);
  }

  // The stage that writes the node's values, if they are all of its result and no other tensor has taken that.
  std::optional<NodeId> take_buffer_of(NodeId id) {
    const Schedule::Site& site = schedule_.sites[id];
    const Schedule::Site& owner = schedule_.sites[site.owner];
    if (!owner.demand || is_listed_[site.owner] || site.layout.area().count() != owner.layout.area().count())
      return std::nullopt;
    is_listed_[site.owner] = true;
    return site.owner;
  }

  // A state's next value is written over it.
  void add_tensor(int index) {
    const TensorDecl& tensor = program_.tensors[index];
    const std::optional<int>& chip = tensor.placement.chip;
    if (chip >= rdu_.chips) {
      throw InputError(tensor.location,
                       fmt::format("`{}` is on chip {}, which is missing: the target has {} chip{}; {}", tensor.name,
                                   *chip, rdu_.chips, rdu_.chips == 1 ? "" : "s",
                                   *chip < kMaxChips ? fmt::format("use rdu(chips = {})", *chip + 1)
                                                     : fmt::format("none has over {}", kMaxChips)));
    }
    if (tensor.role == Role::Scratch) return;
    Allocation allocation = {"`" + tensor.name + "`", tensor.location, tensor.placement, {}, 0, end_, index};
    const bool is_given = tensor.is_input_or_param() || tensor.node < 0;
    if (tensor.role == Role::Computed && !tensor.placement.space && !chip) return;
    const std::optional<NodeId> stage = is_given ? std::nullopt : take_buffer_of(tensor.node);
    if (tensor.role == Role::Computed && !is_given) {
      allocation.first = stage.value_or(tensor.node);
      allocation.last = last_read_[stage.value_or(tensor.node)];
    }
    const Shape shape = shape_at(tensor.shape, schedule_.sizes);
    const auto shards = sharded_.find(index);
    const int64_t whole = bytes_of(shape, tensor.type.type, tensor.blocks);
    for (int on = 0; on < rdu_.chips; ++on) {
      allocation.bytes.push_back(shards != sharded_.end()
                                     ? bytes_of(shards->second.shape_on(on, shape), tensor.type.type, tensor.blocks)
                                 : chip.value_or(on) == on ? whole
                                                           : 0);
    }
    all_.push_back(std::move(allocation));
  }

  // What does not change is computed once, and kept.
  void add_stage(NodeId id) {
    const Node& node = program_.nodes[id];
    const Schedule::Site& site = schedule_.sites[id];
    const std::string name = names_[id].find('`') == std::string::npos ? "`" + names_[id] + "`" : names_[id];
    const std::vector<int64_t> bytes(rdu_.chips, bytes_of(id));
    const bool lasts = program_.steps && !site.changes;
    const TensorDecl* tensor = program_.tensor_at(id);
    if (!is_listed_[id]) {
      all_.push_back({name,
                      node.location,
                      {},
                      bytes,
                      lasts ? 0 : id,
                      lasts ? end_ : last_read_[id],
                      tensor ? static_cast<int>(tensor - program_.tensors.data()) : -1});
    }
    if (site.split.along != Split::Along::Terms) return;
    all_.push_back({"each chip's partial sums of " + name, node.location, {}, bytes, id, id});
    std::fill(all_.back().bytes.begin() + site.split.shares.chips, all_.back().bytes.end(), 0);
  }

  const Schedule& schedule_;
  const Program& program_;
  const Rdu& rdu_;
  NodeId end_;
  std::vector<std::string> names_;
  std::map<int, Shards> sharded_;
  std::vector<NodeId> last_read_;
  std::vector<bool> is_listed_;  // For each stage: whether a tensor has taken its result.
  std::vector<Allocation> all_;
};

}  // namespace

std::vector<Allocation> allocations_of(const Schedule& schedule) { return Lister(schedule).list(); }

}  // namespace tpcheck::rdu
