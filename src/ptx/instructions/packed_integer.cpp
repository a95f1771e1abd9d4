#include "ptx/instructions/lanewise.h"

// Integer operations on the bytes or halves of a word, as CUDA's SIMD intrinsics emit them.
namespace tpcheck::ptx {
namespace {

// `operation` of each pair of `bits`-bit elements, which it receives as 32-bit numbers.
template <typename F>
std::vector<Value> map_elements(Decoder& d, const std::vector<Value>& words, int bits, bool is_signed, F operation) {
  std::vector<Value> elements;
  for (int position = 0; position < 32; position += bits) {
    elements.push_back(
        compute(d, {extract(d, words[0], position, bits, is_signed), extract(d, words[1], position, bits, is_signed)},
                operation));
  }
  return elements;
}

// vabsdiff2 and vabsdiff4, without selectors or saturation.
void decode_absolute_difference(Decoder& d) {
  d.take_type();
  const Type type = d.take_type();
  d.require(type.is_integer() && type.bits == 32 && d.take_type() == type);
  const bool adds = d.take("add");
  const std::vector<Value> sources = uniform_sources(d, kB32, 3);
  const Value result = d.result(0, kB32);
  const std::vector<Value> elements = map_elements(d, sources, d.opcode().ends_with('2') ? 16 : 8, type.is_signed(),
                                                   [](int32_t a, int32_t b) { return std::abs(a - b); });
  Value total = adds ? sources[2] : pack_all(d, elements, 32 / static_cast<int>(elements.size()));
  for (size_t i = 0; adds && i < elements.size(); ++i)
    total = compute(d, {total, elements[i]}, [](uint32_t a, uint32_t b) { return a + b; });
  d.assign(result, total);
}

}  // namespace

bool decode_integer_pair(Decoder& d) {
  const std::optional<int> is_signed = d.take_any({"u16x2", "s16x2"});
  if (!is_signed) return false;
  const std::vector<Value> sources = uniform_sources(d, kB32, 2);
  const Value result = d.result(0, kB32);
  const auto map = [&](auto operation) { return map_elements(d, sources, 16, *is_signed == 1, operation); };
  d.require(d.opcode() == "add" || d.opcode() == "min" || d.opcode() == "max");
  std::vector<Value> halves = d.opcode() == "add"   ? map([](int32_t a, int32_t b) { return a + b; })
                              : d.opcode() == "min" ? map([](int32_t a, int32_t b) { return a < b ? a : b; })
                                                    : map([](int32_t a, int32_t b) { return a > b ? a : b; });
  if (d.opcode() != "add" && d.take("relu")) {
    for (Value& half : halves) half = rectify(d, half);
  }
  d.assign(result, pack_all(d, halves, 16));
  return true;
}

Opcodes packed_integer_opcodes() {
  return {{"vabsdiff2", decode_absolute_difference}, {"vabsdiff4", decode_absolute_difference}};
}

}  // namespace tpcheck::ptx
