#include <map>

#include "ptx/instructions/instructions.h"

namespace tpcheck::ptx {
namespace {

struct Decoders {
  void (*general)(Decoder&) = nullptr;
  void (*of_floats)(Decoder&) = nullptr;
};

const std::map<std::string_view, Decoders>& table() {
  static const auto decoders = [] {
    std::map<std::string_view, Decoders> all;
    for (const auto family :
         {async_copy_opcodes, atomic_opcodes, bit_opcodes, collective_opcodes, compare_opcodes, control_opcodes,
          convert_opcodes, integer_opcodes, load_store_opcodes, matrix_move_opcodes, matrix_opcodes, mbarrier_opcodes,
          move_opcodes, packed_integer_opcodes, remote_opcodes, synchronize_opcodes, tensor_map_opcodes,
          warpgroup_matrix_opcodes}) {
      for (const Opcode& opcode : family()) all[opcode.name].general = opcode.decode;
    }
    for (const auto family : {approximate_opcodes, float_opcodes}) {
      for (const Opcode& opcode : family()) all[opcode.name].of_floats = opcode.decode;
    }
    return all;
  }();
  return decoders;
}

}  // namespace

void decode_opcode(Decoder& d) {
  const auto found = table().find(d.opcode());
  d.require(found != table().end());
  const auto [general, of_floats] = found->second;
  const auto decode = of_floats != nullptr && d.peek_type().value_or(kB32).is_float() ? of_floats : general;
  d.require(decode != nullptr);
  decode(d);
}

std::vector<std::string_view> supported_opcodes() {
  std::vector<std::string_view> names;
  for (const auto& [name, decoders] : table()) names.push_back(name);
  return names;
}

}  // namespace tpcheck::ptx
