#include "ptx/instructions/access.h"
#include "ptx/instructions/atomic_update.h"

// atom and red. Lanes take their turns in the order that the seed chooses.
namespace tpcheck::ptx {
namespace {

using Operation = AtomicOperation;

// An instruction's variant holds its operation and the position of its type here.
constexpr std::array<std::string_view, 13> kAtomicTypes = {"b16", "b32", "b64", "u32",  "u64",   "s32",   "s64",
                                                           "f32", "f64", "f16", "bf16", "f16x2", "bf16x2"};

// One lane's update. Its results are the old elements; its sources are the address, the operands and, for a
// compare-and-swap, the replacement.
class Update {
 public:
  Update(Warp& warp, const Instruction& instruction)
      : warp_(warp),
        instruction_(instruction),
        operation_(static_cast<Operation>(instruction.variant >> 4)),
        type_(type_at(instruction.variant & 15)),
        rows_(type_.bits == 64 ? 2 : 1),
        count_(instruction.results / rows_) {}

  uint32_t size() const { return count_ * type_.bytes(); }

  // Whether it has left some lane's value as it was, and so may be a wait.
  bool is_idle() const { return is_idle_; }

  void apply(const Access& access, int lane) {
    const bool global = access.is_global();
    const uint32_t old_shadow = access.shadow != nullptr || warp_.tracking ? track(access, lane) : 0;
    uint8_t* const place = access.data + access.offsets[lane];
    std::array<uint64_t, 8> old{};
    for (size_t i = 0; i < count_; ++i) {
      std::memcpy(&old[i], place + i * type_.bytes(), type_.bytes());
      const uint64_t replacement = operation_ == Operation::CompareAndSwap ? operand(1, lane) : 0;
      const uint64_t value = atomic_update(operation_, type_, global, old[i], operand(i, lane), replacement);
      std::memcpy(place + i * type_.bytes(), &value, type_.bytes());
      is_idle_ |= value == old[i];
      if (value != old[i] && global) ++warp_.cluster->worker.changes;
    }
    for (size_t row = 0; row < instruction_.results; ++row) {
      warp_.row(instruction_.result(row))[lane] = old[row / rows_] >> (32 * (row % rows_));
      if (warp_.tracking) warp_.writable_shadow(instruction_.result(row))[lane] = old_shadow;
    }
  }

 private:
  static const Type& type_at(size_t position) {
    static const auto types = [] {
      std::array<Type, kAtomicTypes.size()> all;
      for (size_t i = 0; i < all.size(); ++i) all[i] = *type_named(kAtomicTypes[i]);
      return all;
    }();
    return types[position];
  }

  uint64_t operand(size_t i, int lane) const {
    const uint64_t low = warp_.row(instruction_.source(2 + i * rows_))[lane];
    const uint64_t high = rows_ == 2 ? warp_.row(instruction_.source(3 + i * rows_))[lane] : 0;
    return (high << 32 | low) & UINT64_MAX >> (64 - type_.bits);
  }

  // Updates the memory's shadow, and returns that of the old value.
  uint32_t track(Access access, int lane) {
    access.lanes = 1U << lane;
    const bool defined = is_defined(access, size());
    if (defined && !warp_.tracking) return 0;
    Packed<16> shadows = {};
    uint8_t* const own = &shadows.bytes[lane * size()];
    if (!defined) read_shadows(warp_, instruction_, access, size(), size(), shadows.bytes.data());
    const uint8_t old = *std::max_element(own, own + size());
    uint8_t updated = operation_ == Operation::Exchange ? 0 : old;
    for (size_t i = 2; i < instruction_.sources(); ++i)
      updated = std::max<uint8_t>(updated, spread(warp_.shadow(instruction_.source(i))[lane]));
    std::fill_n(own, size(), updated);
    write_shadows(warp_, instruction_, access, size(), size(), shadows.bytes.data());
    return spread(old);
  }

  Warp& warp_;
  const Instruction& instruction_;
  const Operation operation_;
  const Type& type_;
  const size_t rows_;
  const size_t count_;
  bool is_idle_ = false;
};

void atomic(Warp& warp, const Instruction& instruction) {
  Update update(warp, instruction);
  Block& block = *warp.block;
  const Request request = request_of(warp, instruction, update.size(), true);
  for_each_access(warp, instruction, request, warp.active, [&](const Access& access) {
    if (access.region == nullptr)
      warp.fault(instruction, first_lane(access.lanes), FindingKind::Invalid, "an atomic operation on local memory");
    if (access.is_global()) {
      if (warp.cluster->worker.footprint != nullptr) throw Conflict();
      block.launch.used_global_atomics = true;
      block.launch.memory.note_read(*access.region);
    }
    if (access.may_race) check_write(warp, instruction, request, access);
    for (int turn = 0; turn < kLanes; ++turn) {
      const int lane = block.launch.choices.reversed ? kLanes - 1 - turn : turn;
      if (has_lane(access.lanes, lane)) update.apply(access, lane);
    }
  });
  if (update.is_idle() && instruction.acquires) warp.poll(instruction);
}

void decode_atomic(Decoder& d) {
  const bool returns = d.opcode() == "atom";
  const bool completes = take_async_store(d);
  const Manner manner = take_access_hints(d, true);
  const Space space = d.take_space();
  const auto operation = take_atomic_operation(d);
  const size_t count = take_vector_width(d);
  const Type type = d.take_type();
  const size_t position = std::find(kAtomicTypes.begin(), kAtomicTypes.end(), type.name) - kAtomicTypes.begin();
  d.require(position < kAtomicTypes.size() && count * type.bytes() <= 16 && (count == 1 || type.is_float()));
  d.require(type.is_half() ? d.take("noftz") && operation <= Operation::Max
                           : !type.is_float() || operation == Operation::Add);
  const bool swaps = operation == Operation::CompareAndSwap;
  d.expect_operands(2 + returns + swaps + completes + d.take("L2::cache_hint"));

  std::vector<Value> results;
  if (returns && d.operand(0).name != "_") results = d.results(0, type, count);
  while (results.size() < count) results.push_back(d.temporary(type.bits));
  std::vector<Value> sources = d.sources(1 + returns, type, count);
  if (swaps) sources.push_back(d.source(2 + returns, type));
  Instruction& instruction =
      emit_access(d, atomic, results, d.address(returns, space), sources).chooses(Choice::AtomicOrder);
  instruction.variant = static_cast<uint8_t>(operation) << 4 | position;
  instruction.strength = manner.strength;
  instruction.acquires = returns;
  instruction.signals = true;
  instruction.accumulates = type.is_float();
  instruction.releases = manner.releases;
  instruction.rechecks =
      swaps || operation == Operation::Exchange || operation == Operation::Min || operation == Operation::Max;
  instruction.cost = 60;
  if (completes) emit_completion(d, 2, type.bytes());
}

}  // namespace

Opcodes atomic_opcodes() { return {{"atom", decode_atomic}, {"red", decode_atomic}}; }

}  // namespace tpcheck::ptx
