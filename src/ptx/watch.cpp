#include "ptx/watch.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ptx/block.h"

namespace tpcheck::ptx {
namespace {

constexpr size_t kMostSamples = 64;
constexpr auto kWatched = std::to_array<std::string_view>(
    {"add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh", "cvt"});

// The elements of some registers of one type. `immediate` holds the type's place in kTypes.
class Registers {
 public:
  Registers(Warp& warp, const Instruction& instruction)
      : warp_(warp),
        instruction_(instruction),
        type_(kTypes[instruction.immediate]),
        bits_(type_.packed ? type_.bits / 2 : type_.bits) {}

  const Type& type() const { return type_; }
  size_t count() const { return instruction_.sources() / (bits_ == 64 ? 2 : 1); }
  int halves() const { return type_.packed ? 2 : 1; }

  uint64_t bits(size_t index, int half, int lane) const {
    if (bits_ == 64) return uint64_t{row(2 * index + 1)[lane]} << 32 | row(2 * index)[lane];
    return row(index)[lane] >> half * bits_ & mask();
  }
  double value(size_t index, int half, int lane) const {
    const uint64_t word = bits(index, half, lane);
    if (type_.is_float()) return decode(word, type_.format);
    return type_.is_signed() ? static_cast<double>(static_cast<int64_t>(word << (64 - bits_)) >> (64 - bits_))
                             : static_cast<double>(word);
  }
  void set(size_t index, int half, int lane, uint64_t word) const {
    if (bits_ == 64) row(2 * index + 1)[lane] = word >> 32;
    uint32_t& low = row(bits_ == 64 ? 2 * index : index)[lane];
    low = (low & ~(mask() << half * bits_)) | (word & mask()) << half * bits_;
  }

 private:
  Row& row(size_t i) const { return warp_.row(instruction_.source(i)); }
  uint32_t mask() const { return UINT32_MAX >> (32 - std::min(bits_, 32)); }

  Warp& warp_;
  const Instruction& instruction_;
  const Type& type_;
  int bits_;
};

// Of the statement that is running: for each lane, those of each half of its result.
thread_local std::array<std::array<std::vector<double>, 2>, kLanes> operands;

// `variant` says that each register is the operand of one half, the upper first.
void note_operands(Warp& warp, const Instruction& instruction) {
  const Registers registers(warp, instruction);
  for_each_lane(warp.active, [&](int lane) {
    for (int half = 0; half < 2; ++half) {
      operands[lane][half].clear();
      for (size_t i = 0; i < registers.count(); ++i) {
        if (instruction.variant == 0 || std::cmp_not_equal(i, half))
          operands[lane][half].push_back(registers.value(i, half % registers.halves(), lane));
      }
    }
  });
}

double exact_result(std::string_view mnemonic, const std::vector<double>& x) {
  const std::string_view opcode = mnemonic.substr(0, mnemonic.find('.'));
  if (opcode == "cvt") return x[0];
  if (opcode == "add" || opcode == "sub") return opcode == "add" ? x[0] + x[1] : x[0] - x[1];
  if (opcode == "mul") return x[0] * x[1];
  return opcode == "fma" || opcode == "mad" ? std::fma(x[0], x[1], x[2]) : kNaN;
}

std::optional<Event::Kind> kind_of(const Event::Sample& sample, const Type& type) {
  const auto any = [&](bool (*test)(double)) { return std::ranges::any_of(sample.operands, test); };
  if (std::isnan(sample.result)) return any(std::isnan) ? Event::Kind::Propagated : Event::Kind::Undefined;
  if (std::isinf(sample.result)) return any(std::isinf) ? std::nullopt : std::optional(Event::Kind::Overflow);
  const bool is_narrow = !type.is_float() || format_of(type.format).precision < format_of(Scalar::F32).precision;
  const bool is_inexact = sample.result != sample.exact && (sample.result != 0 || !std::isnan(sample.exact));
  return is_narrow && is_inexact ? std::optional(Event::Kind::Rounding) : std::nullopt;
}

uint64_t altered(const Alteration& alteration, const Event::Sample& sample, const Type& type, uint64_t bits) {
  if (alteration.kind != Event::Kind::Rounding) {
    const double size = round_to(alteration.magnitude, type.format, Direction::TowardZero);
    return encode(sample.result < 0 ? -size : size, type.format);
  }
  if (!type.is_float()) return bits + (sample.exact < 0 ? -1 : 1);
  const uint64_t step = type.format == Scalar::TF32 ? 1 << 13 : 1;
  return std::abs(sample.exact) < std::abs(sample.result) ? bits - step : bits + step;
}

void record(Inspection& inspection, const Site& site, Event::Kind kind, const Type& type, const Event::Sample& sample) {
  auto event =
      std::ranges::find_if(inspection.events, [&](const Event& e) { return e.kind == kind && e.site == site; });
  if (event == inspection.events.end())
    event = inspection.events.insert(event, {site, kind, type.is_float() ? type.format : Scalar::I32});
  if (event->samples.size() < kMostSamples) event->samples.push_back(sample);
}

// `variant` says whether the operands were noted.
void note_results(Warp& warp, const Instruction& instruction) {
  Inspection& inspection = *warp.block->launch.inspection;
  const Registers registers(warp, instruction);
  const std::string& mnemonic = warp.kernel->statements[instruction.statement].mnemonic;
  std::optional<Site> site;
  Event::Sample sample;
  for (size_t i = 0; i < registers.count() * registers.halves(); ++i) {
    const size_t index = i / registers.halves();
    const int half = static_cast<int>(i % registers.halves());
    for_each_lane(warp.active, [&](int lane) {
      sample.result = registers.value(index, half, lane);
      sample.thread = warp.index * kLanes + lane;
      if (instruction.variant != 0) {
        sample.operands = operands[lane][half];
        sample.exact = exact_result(mnemonic, sample.operands);
      }
      const std::optional<Event::Kind> kind = kind_of(sample, registers.type());
      if (!kind) return;
      if (!site) {
        const Location location = warp.locate(instruction, lane);
        site = {location.file, location.line, mnemonic};
      }
      record(inspection, *site, *kind, registers.type(), sample);
      if (const auto& change = inspection.alteration; change && change->kind == kind && change->site == site)
        registers.set(index, half, lane, altered(*change, sample, registers.type(), registers.bits(index, half, lane)));
    });
  }
}

void emit_note(Decoder& d, Handler handler, const std::vector<Value>& values, const Type& type, bool variant) {
  Instruction& instruction = d.emit_aside(handler, values).tracked(Tracking::Own);
  instruction.immediate = std::ranges::find(kTypes, type) - kTypes.begin();
  instruction.variant = variant;
  instruction.only_watches = true;
}

// Those that do not go to the sink `_`.
std::vector<Value> kept_results(Decoder& d, const Type& type) {
  const Operand& whole = d.operand(0);
  std::vector<Value> results;
  for (const Operand& item : whole.kind == Operand::Kind::Vector ? whole.items : std::vector{whole}) {
    if (item.name != "_") results.push_back(d.source(item, type));
  }
  return results;
}

// Tensor cores hold sums of f16 in pairs.
void watch_product(Decoder& d, const Type& type) {
  const Type held = type == kF16 ? *type_named("f16x2") : type;
  emit_note(d, note_results, kept_results(d, held.bits == 64 ? kB64 : kB32), held, false);
}

}  // namespace

void decode_watched(Decoder& d, const std::function<void()>& decode) {
  const std::vector<Type> types = d.types();
  const bool is_product = d.opcode() == "mma" || d.has("mma_async") || (d.opcode() == "wmma" && d.has("mma"));
  const bool is_watched = !types.empty() && (is_product || std::ranges::count(kWatched, d.opcode()) > 0) &&
                          (types[0].is_float() || (d.opcode() == "cvt" && d.has("rzi")));
  if (!is_watched) return decode();
  if (is_product) {
    decode();
    return watch_product(d, types[0]);
  }
  std::vector<Value> sources;
  try {
    for (size_t i = 1; i < d.operands(); ++i) sources.push_back(d.source(i, types.back()));
  } catch (const InputError&) {
    return decode();  // It knows whether such operands are malformed, or of a form that is not supported.
  }
  emit_note(d, note_operands, sources, types.back(), types[0].packed && !types.back().packed);
  decode();
  emit_note(d, note_results, kept_results(d, types[0]), types[0], true);
}

}  // namespace tpcheck::ptx
