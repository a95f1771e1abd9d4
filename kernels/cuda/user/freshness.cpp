#include "kernels/cuda/user/freshness.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/cuda/user/buffers.h"

namespace tpcheck::cuda {
namespace {

bool has(const std::vector<BufferId>& buffers, std::optional<BufferId> buffer) {
  return buffer && std::ranges::binary_search(buffers, *buffer);
}

// Null unless the call touched the buffer in this way.
const Trace* trace_in(const CallTouches& touches, const std::vector<BufferId>& way, BufferId buffer) {
  return has(way, buffer) ? &touches.traces.at(buffer) : nullptr;
}

// The writes that the same call would have made to a packed buffer.
Trace packed_writes(const Trace& trace, const Layout& layout) {
  std::vector<std::byte> flags(trace.contents.size());
  for (size_t i = 0; i < flags.size(); ++i)
    flags[i] = static_cast<std::byte>(ptx::ByteMarks::any(trace.marks.written, i, 1));
  flags = layout.gathered(flags);
  Trace packed = {ptx::ByteMarks(flags.size()), layout.gathered(trace.contents)};
  for (size_t i = 0; i < flags.size(); ++i) packed.marks.written[i / 64] |= static_cast<uint64_t>(flags[i]) << i % 64;
  return packed;
}

}  // namespace

Freshness::Freshness(const Program& program, const Schedule& schedule) : program_(program), schedule_(schedule) {
  for (size_t i = 0; i < schedule.activations.size(); ++i) {
    const Activation& activation = schedule.activations[i];
    if (program.tensors[activation.tensor].is_input_or_param()) {
      fills_[i] = {};
    } else if (activation.plain) {
      pieces_[i] = pieces_of(activation);
    }
  }
}

Freshness::Pieces Freshness::pieces_of(const Activation& activation) const {
  const Buffer& plain = schedule_.job.buffers[*activation.plain];
  const std::optional<BlockFormat>& plain_format = program_.tensors[activation.tensor].blocks;
  const auto* format = std::get_if<BlockFormat>(&activation.encoding);
  const int values =
      std::lcm(plain_format ? layout_of(*plain_format).values : 1, format != nullptr ? layout_of(*format).values : 1);
  const size_t count = element_count(activation.shape) / values;
  // Scaled codes start with a byte for each value.
  const size_t code_bytes = format != nullptr ? schedule_.job.buffers[activation.buffer].bytes() / count : values;
  const std::optional<Layout>& layout = schedule_.nodes.at(program_.tensors[activation.tensor].node).layout;
  std::vector<std::byte> start(plain.bytes());
  if (plain.contents) std::ranges::copy(plain.contents->bytes(), start.begin());
  if (layout) start = layout->gathered(start);
  return {values, start.size() / count, code_bytes, std::vector<Piece>(count), layout, start, start};
}

std::optional<Finding> Freshness::step(const std::vector<CallTouches>& touches) {
  for (const CallTouches& call : touches) {
    for (auto& [i, pieces] : pieces_) {
      if (auto found = follow(schedule_.activations[i], pieces, call)) return found;
    }
    for (auto& [i, fill] : fills_) {
      if (auto found = follow(schedule_.activations[i], fill, call)) return found;
    }
  }
  ++step_;
  for (auto& [i, fill] : fills_) {
    if (program_.tensors[schedule_.activations[i].tensor].role == Role::Input) fill = {};
  }
  return std::nullopt;
}

// The order within a launch is not known, so it is taken to be the right one: the plain values, their codes, and then
// any read of those.
std::optional<Finding> Freshness::follow(const Activation& activation, Pieces& pieces,
                                         const CallTouches& touches) const {
  const Trace* reads = trace_in(touches, touches.reads, activation.buffer);
  const Trace* quantizes = trace_in(touches, touches.writes, activation.buffer);
  const Trace* updates = trace_in(touches, touches.writes, *activation.plain);
  if (reads == nullptr && quantizes == nullptr && updates == nullptr) return std::nullopt;
  Trace packed;
  if (updates != nullptr && pieces.layout) updates = &(packed = packed_writes(*updates, *pieces.layout));
  if (updates != nullptr) pieces.plain = updates->contents;

  const Moment now = {step_, touches.call};
  const bool starts_filled = schedule_.job.buffers[activation.buffer].contents.has_value();
  for (size_t i = 0; i < pieces.each.size(); ++i) {
    Piece& piece = pieces.each[i];
    const auto marked = [&](const std::vector<uint64_t>& marks, size_t bytes) {
      return ptx::ByteMarks::any(marks, i * bytes, bytes);
    };
    const auto part = [&](std::span<std::byte> all) { return all.subspan(i * pieces.plain_bytes, pieces.plain_bytes); };
    if (quantizes != nullptr && marked(quantizes->marks.written, pieces.code_bytes)) {
      piece = {.quantized = now};
      std::ranges::copy(part(pieces.plain), part(pieces.quantized_from).begin());
    } else if (piece.outdated && reads != nullptr && marked(reads->marks.read, pieces.code_bytes)) {
      return stale(activation, piece, static_cast<int64_t>(i) * pieces.values, now);
    } else if (updates != nullptr && marked(updates->marks.written, pieces.plain_bytes)) {
      const bool has_codes = piece.quantized || starts_filled;
      const bool is_same = has_codes && std::ranges::equal(part(pieces.plain), part(pieces.quantized_from));
      piece.outdated = is_same ? std::nullopt : std::optional(piece.outdated.value_or(now));
    }
  }
  return std::nullopt;
}

// Where the launches have a quantizer of their own, nothing fills the activation for them outside tpcheck.
std::optional<Finding> Freshness::follow(const Activation& activation, Fill& fill, const CallTouches& touches) const {
  if (fill.overwrote) return std::nullopt;
  const Moment now = {step_, touches.call};
  const std::string& name = program_.tensors[activation.tensor].name;
  if (has(touches.writes, activation.buffer)) {
    fill.overwrote = now;
    if (!fill.read) return std::nullopt;
    return finding(FindingKind::StaleQuant, activation, *fill.read,
                   fmt::format("{} reads quant({}) before {} writes it", describe(*fill.read), name, describe(now)));
  }
  if (has(touches.reads, activation.buffer)) {
    fill.read = now;
    if (!fill.skipped) return std::nullopt;
    return finding(FindingKind::Unwritten, activation, *fill.skipped,
                   fmt::format("{} takes quant({}) and reads {}, but writes nothing; {} then reads quant({})",
                               describe(*fill.skipped), name, name, describe(now), name));
  }
  if (touches.writes.empty() && has(touches.reads, activation.plain) &&
      std::ranges::binary_search(activation.calls, touches.call)) {
    fill.skipped = now;
  }
  return std::nullopt;
}

Finding Freshness::stale(const Activation& activation, const Piece& piece, int64_t index, const Moment& reader) const {
  const TensorDecl& tensor = program_.tensors[activation.tensor];
  const std::string element = tensor.name + to_string(coordinates(activation.shape, index));
  const std::string since = piece.quantized              ? describe(*piece.quantized) + " quantized it"
                            : tensor.role == Role::State ? "it was quantized for the first step"
                                                         : "";
  return finding(FindingKind::StaleQuant, activation, reader,
                 fmt::format("{} reads quant({}), but {} {}", describe(reader), tensor.name, describe(*piece.outdated),
                             since.empty() ? fmt::format("has written {} and nothing has quantized it", element)
                                           : fmt::format("has changed {} since {}", element, since)));
}

std::string Freshness::describe(const Moment& moment) const {
  const KernelCall& call = schedule_.job.calls[moment.call];
  const int64_t age = step_ - moment.step;
  const std::string when = age == 0 ? "" : age == 1 ? ", a step earlier" : fmt::format(", {} steps earlier", age);
  return fmt::format("`{}` (line {}{})", call.title, call.location.line, when);
}

Finding Freshness::finding(FindingKind kind, const Activation& activation, const Moment& at,
                           std::string message) const {
  return {.kind = kind,
          .message = std::move(message),
          .source = schedule_.job.calls[at.call].location,
          .tensor = program_.tensors[activation.tensor].name};
}

}  // namespace tpcheck::cuda
