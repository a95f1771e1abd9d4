#include "kernels/cuda/schedule.h"

#include <utility>

#include "data/scaled_codes.h"

namespace tpcheck::cuda {
namespace {

ByteRange between(int64_t begin, int64_t end) { return {static_cast<size_t>(begin), static_cast<size_t>(end)}; }

std::vector<ByteRange> gaps_of(const Encoding& encoding, const Shape& shape) {
  const auto* scaled = std::get_if<ScaledCodes>(&encoding);
  if (scaled == nullptr) return {};
  const ScaledLayout layout(*scaled, shape);
  if (scaled->code != ScaledCodes::Code::TwoInt8) return {between(layout.count, layout.scales_at)};
  return {between(layout.count, layout.low_words_at), between(layout.low_words_at + layout.count, layout.scales_at)};
}

}  // namespace

Tensor Schedule::Placement::values(const Tensor& contents) const {
  if (layout) {
    std::vector<std::byte> bytes = layout->gathered(contents.bytes());
    return encoding ? decoded(*encoding, shape, {Scalar::U8, byte_shape(*encoding, shape), std::move(bytes)})
                    : Tensor(type, shape, std::move(bytes));
  }
  return encoding ? decoded(*encoding, shape, contents.reshaped(byte_shape(*encoding, shape)))
                  : contents.reshaped(shape);
}

std::optional<Encoding> encoding_of(const Tensor& tensor) {
  return tensor.encoded() != nullptr ? std::optional(tensor.encoded()->encoding) : std::nullopt;
}

Buffer holding(std::string name, Location location, const Tensor& tensor) {
  const Tensor& held = tensor.in_memory();
  return {.name = std::move(name),
          .location = std::move(location),
          .type = held.type(),
          .shape = held.shape(),
          .contents = held,
          .read_only = true,
          .encoded = tensor.encoded() != nullptr};
}

Buffer encoded_buffer(std::string name, Location location, const Encoding& encoding, const Shape& shape) {
  return {.name = std::move(name),
          .location = std::move(location),
          .type = Scalar::U8,
          .shape = byte_shape(encoding, shape),
          .encoded = true,
          .gaps = gaps_of(encoding, shape)};
}

}  // namespace tpcheck::cuda
