#include "kernels/cuda/user/stored_maps.h"

#include <fmt/core.h>

#include "kernels/cuda/user/tensor_maps.h"

namespace tpcheck::cuda {
namespace {

constexpr const char* kKernel = "store_map";

std::string storing_ptx() {
  std::string copies;
  for (size_t at = 0; at < sizeof(ptx::TensorMap); at += 8)
    copies += fmt::format("  ld.param.u64 word, [map+{0}];\n  st.global.u64 [to+{0}], word;\n", at);
  return fmt::format(R"(.version 7.0
.target sm_80
.address_size 64
.visible .entry {}(.param .align 64 .b8 map[{}], .param .u64 place) {{
  .reg .b64 to, word;
  ld.param.u64 to, [place];
  cvta.to.global.u64 to, to;
{}  ret;
}}
)",
                     kKernel, sizeof(ptx::TensorMap), copies);
}

}  // namespace

bool points_to_tensor_map(const ParameterType& type) {
  if (type.kind != ParameterType::Kind::Pointer) return type.may_be_pointer;
  // The last is a type of PTX, which does not say what it points to.
  return type.spelling.starts_with("CUtensorMap") || type.spelling.starts_with("void") ||
         type.spelling.starts_with('.');
}

Pointer store_tensor_map(const Program& program, const Case& input, const Launch& launch,
                         const Launch::TensorMapArgument& argument, Buffers& buffers, Schedule& schedule) {
  static const ptx::Module kModule(storing_ptx(), "");
  const TensorDecl& tensor = program.tensors[argument.tensor];
  const ptx::TensorMap map = tensor_map_of(argument, tensor, input.sizes, launch.location);
  const std::string name = fmt::format("tensor_map({})", tensor.name);
  const Pointer place = {schedule.job.add({name, launch.location, Scalar::U8, {sizeof map}})};
  const Binding binding = {.arguments = {bytes_of(map), bytes_of(uint64_t{0})},
                           .pointers = {{0, 0, buffers.pointer_for({argument.tensor}, launch)}, {1, 0, place}},
                           .tensor_maps = {{0, 0}}};
  schedule.job.calls.push_back(binding.call(kModule, {kKernel, name}, {}, launch.location));
  return place;
}

}  // namespace tpcheck::cuda
