#include "numeric/vectorized.h"
#include "ptx/instructions/access.h"

namespace tpcheck::ptx {
namespace {

// The bytes of a load that all lanes make from one place in read-only memory, as they do of their parameters. Null
// unless it is in bounds and aligned, and there is nothing to record.
const uint8_t* constant_bytes(Warp& warp, const Instruction& instruction, uint32_t size) {
  // GCC vectorizes the comparison of lanes only on a path that it takes for hot. So no more tests precede it, and
  // these are marked unlikely, although they often hold.
  const Row& low = warp.row(instruction.source(0));
  const Row& high = warp.row(instruction.source(1));
  if (instruction.space == Space::Shared || instruction.space == Space::Local || low[0] != low[kLanes - 1] ||
      instruction.acquires || warp.tracking) [[unlikely]]
    return nullptr;
  const bool differs = any_lane(kAllLanes, [&](int lane) { return (low[lane] ^ low[0]) | (high[lane] ^ high[0]); });
  const uint64_t address = warp.wide(instruction, 0, 0) + instruction.immediate;
  const Region* const region = warp.block->launch.memory.find(address);
  if (region == nullptr || region->writable || !region->read || !region->shadow.empty() || region->trace ||
      region->sparse)
    return nullptr;
  const uint64_t offset = address - region->address;
  if (offset >= region->size || size > region->size - offset || address % size != 0 || differs) return nullptr;
  if (warp.waiting.has_polled()) warp.waiting.note_access(region->data + offset, true);
  return region->data + offset;
}

// A lane's access is `Count` elements, each of which fills one row.
template <typename Element, int Count>
void load(Warp& warp, const Instruction& instruction) {
  constexpr uint32_t kSize = sizeof(Element) * Count;
  if (const uint8_t* const bytes = constant_bytes(warp, instruction, kSize)) {
    for (int i = 0; i < Count; ++i) {
      Element element = 0;
      std::memcpy(&element, bytes + i * sizeof(Element), sizeof(Element));
      warp.write(instruction.result(i), uniform_row(element));
    }
    return;
  }
  Parcel<kSize> parcel(warp);
  parcel.read(warp, instruction, request_of(warp, instruction, kSize, false), warp.active);
  if (instruction.acquires) warp.poll(instruction);
  const auto unpack = [&](const auto& packed, auto write) {
    std::array<Row, Count> rows;
    for (int lane = 0; lane < kLanes; ++lane) {
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) rows[i][lane] = packed.template get<Element>(lane * Count + i);
    }
    for (int i = 0; i < Count; ++i) write(instruction.result(i), rows[i]);
  };
  unpack(parcel.values, [&](Slot slot, const Row& row) { warp.write(slot, row); });
  if (warp.tracking) unpack(parcel.shadows, [&](Slot slot, const Row& row) { warp.write_shadow(slot, row); });
}

template <typename Element, int Count>
void store(Warp& warp, const Instruction& instruction) {
  const auto pack = [&](auto& packed, auto row_of) {
    std::array<const Row*, Count> rows;
    for (int i = 0; i < Count; ++i) rows[i] = &row_of(instruction.source(2 + i));
#pragma GCC ivdep
    for (int lane = 0; lane < kLanes; ++lane) {
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) packed.set(lane * Count + i, static_cast<Element>((*rows[i])[lane]));
    }
  };
  constexpr uint32_t kSize = sizeof(Element) * Count;
  Parcel<kSize> parcel(warp);
  pack(parcel.values, [&](Slot slot) -> const Row& { return warp.row(slot); });
  if (warp.tracking) pack(parcel.shadows, [&](Slot slot) -> const Row& { return warp.shadow(slot); });
  parcel.write(warp, instruction, request_of(warp, instruction, kSize, true), warp.active);
}

// A word of a kernel's parameter, whose bounds the decoder has checked.
void load_parameter(Warp& warp, const Instruction& instruction) {
  for (size_t i = 0; i < instruction.results; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, warp.block->launch.memory.parameters.data + instruction.immediate + 4 * i, 4);
    warp.write(instruction.result(i), uniform_row(word));
  }
}

template <typename Element, int Count = 1>
Handler handler_of_count(const Decoder& d, size_t count, bool stores) {
  if constexpr (sizeof(Element) * Count > 16 || (sizeof(Element) == 1 && Count > 4)) {
    d.unsupported();
  } else {
    if (count != Count) return handler_of_count<Element, 2 * Count>(d, count, stores);
    return stores ? vectorized<store<Element, Count>>() : vectorized<load<Element, Count>>();
  }
}

Handler handler_for(const Decoder& d, int element_bytes, size_t count, bool stores) {
  if (element_bytes == 1) return handler_of_count<uint8_t>(d, count, stores);
  if (element_bytes == 2) return handler_of_count<uint16_t>(d, count, stores);
  return handler_of_count<uint32_t>(d, count * element_bytes / 4, stores);
}

struct Form {
  Manner manner;
  Space space;
  size_t count;
  Type type;
};

Form take_form(Decoder& d, size_t operands) {
  const Form form = {take_access_hints(d), d.take_space(), take_vector_width(d), d.take_type()};
  d.require(form.type.bits >= 8);
  d.expect_operands(operands + d.take("L2::cache_hint"));
  return form;
}

void decode_load(Decoder& d) {
  const auto [manner, space, count, type] = take_form(d, 2);
  const Address address = d.address(1, space);
  const std::vector<Value> results = d.results(0, type, count);
  emit_load(d, results, type.bytes(), address);
  d.last().strength = manner.strength;
  d.last().acquires = manner.strength != Strength::Weak;
  for (const Value& result : results) {
    if (type.is_signed() && type.bits < std::min(result.bits, 32))
      d.assign(result, extract(d, result, 0, type.bits, true));
  }
}

void decode_store(Decoder& d) {
  const bool completes = take_async_store(d);
  const auto [manner, space, count, type] = take_form(d, completes ? 3 : 2);
  emit_store(d, d.sources(1, type, count), type.bytes(), d.address(0, space));
  d.last().strength = manner.strength;
  d.last().signals = manner.strength != Strength::Weak;
  d.last().releases = manner.releases;
  if (completes) emit_completion(d, 2, count * type.bytes());
}

// Hints to the caches, which may name any address.
void decode_prefetch(Decoder& d) {
  take_access_hints(d);
  d.ignore({"global", "local", "const", "param", "L1", "L2", "tensormap"});
  d.expect_operands(1);
}

// `discard` also lets the bytes become undefined, which is not followed.
void decode_cache_hint(Decoder& d) {
  d.ignore({"global", "L2", "L2::evict_normal"});
  d.expect_operands(2);
}

void decode_createpolicy(Decoder& d) {
  take_access_hints(d);
  d.ignore({"fractional", "range", "global", "cvt", "L2"});
  d.assign(d.result(0, kB64), d.constant(0, 64));
  d.require(d.take_type() == kB64);
}

Address local_address(Decoder& d, Extent extent) {
  return {{kLocalBegin, d.constant(0).low, 64}, extent.offset, Space::Local};
}

}  // namespace

void emit_load(Decoder& d, const std::vector<Value>& results, int element_bytes, const Address& address) {
  const auto size = static_cast<int64_t>(element_bytes * results.size());
  const Handler handler = handler_for(d, element_bytes, results.size(), false);
  if (address.space == Space::Param && element_bytes >= 4 && address.offset >= 0 && address.offset % size == 0 &&
      address.offset + size <= d.parameter_bytes()) {
    d.emit(vectorized<load_parameter>(), results, {}).immediate = address.offset;
  } else {
    emit_access(d, handler, results, address);
  }
}

void emit_store(Decoder& d, const std::vector<Value>& sources, int element_bytes, const Address& address) {
  emit_access(d, handler_for(d, element_bytes, sources.size(), true), {}, address, sources);
}

void load_local(Decoder& d, const Value& result, Extent extent) {
  emit_load(d, {result}, static_cast<int>(extent.size), local_address(d, extent));
}

void store_local(Decoder& d, const Value& source, Extent extent) {
  emit_store(d, {source}, static_cast<int>(extent.size), local_address(d, extent));
}

bool take_async_store(Decoder& d) {
  const bool is_async = d.take("async");
  d.require(!is_async || d.take("mbarrier::complete_tx::bytes"));
  return is_async;
}

Manner take_access_hints(Decoder& d, bool is_atomic) {
  const bool releases = d.take_any({"release", "acq_rel"}).has_value();
  const bool is_strong = d.take_any({"volatile", "relaxed", "acquire", "cv"}) || releases || is_atomic;
  const Strength strength = d.take("cta") ? Strength::Block : Strength::Grid;
  d.ignore({"weak",
            "mmio",
            "cluster",
            "gpu",
            "sys",
            "nc",
            "ca",
            "cg",
            "cs",
            "lu",
            "wb",
            "wt",
            "L2::64B",
            "L2::128B",
            "L2::256B",
            "L1::evict_normal",
            "L1::evict_unchanged",
            "L1::evict_first",
            "L1::evict_last",
            "L1::no_allocate",
            "L2::evict_normal",
            "L2::evict_unchanged",
            "L2::evict_first",
            "L2::evict_last"});
  return {is_strong ? strength : Strength::Weak, releases};
}

size_t take_vector_width(Decoder& d) { return size_t{1} << (d.take_any({"v2", "v4", "v8"}).value_or(-1) + 1); }

Opcodes load_store_opcodes() {
  return {{"ld", decode_load},
          {"ldu", decode_load},
          {"st", decode_store},
          {"prefetch", decode_prefetch},
          {"prefetchu", decode_prefetch},
          {"createpolicy", decode_createpolicy},
          {"applypriority", decode_cache_hint},
          {"discard", decode_cache_hint}};
}

}  // namespace tpcheck::ptx
