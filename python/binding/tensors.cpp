#include <fmt/core.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "data/strided.h"
#include "python/binding/binding.h"

namespace tpcheck::python {
namespace {

using Array = nb::ndarray<nb::ro>;

// As a launch's buffers are.
constexpr std::align_val_t kAlignment{256};

// By DLPack's `DLDataTypeCode` and number of bits.
std::optional<Scalar> scalar_of(const nb::dlpack::dtype& type) {
  enum Code { kInt = 0, kUInt = 1, kFloat = 2, kBfloat = 4, kBool = 6, kE4M3Fn = 10, kE5M2 = 12 };
  static const std::map<std::pair<int, int>, Scalar> kScalars = {
      {{kFloat, 64}, Scalar::F64},   {{kFloat, 32}, Scalar::F32},  {{kFloat, 16}, Scalar::F16},
      {{kBfloat, 16}, Scalar::BF16}, {{kE4M3Fn, 8}, Scalar::E4M3}, {{kE5M2, 8}, Scalar::E5M2},
      {{kInt, 8}, Scalar::I8},       {{kUInt, 8}, Scalar::U8},     {{kInt, 16}, Scalar::I16},
      {{kInt, 32}, Scalar::I32},     {{kInt, 64}, Scalar::I64},    {{kBool, 8}, Scalar::Bool}};
  const auto found = kScalars.find({type.code, type.bits});
  return type.lanes == 1 && found != kScalars.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace

Tensor tensor_of(nb::handle source) {
  const auto refusal = [&](const std::string& cause) {
    return nb::type_error((nb::cast<std::string>(source[2]) + cause).c_str());
  };
  const auto array = std::make_shared<Array>();
  if (!nb::try_cast(source[0], *array, false) || array->device_type() != nb::device::cpu::value)
    throw refusal(" gave DLPack nothing in the CPU's memory");
  const nb::dlpack::dtype own = array->dtype();
  const std::optional<Scalar> type =
      source[1].is_none() ? scalar_of(own) : scalar_named(nb::cast<std::string>(source[1]));
  if (!type || 8 * format_of(*type).bytes != own.bits)
    throw refusal(
        fmt::format(" has DLPack's dtype {} with {} bits, which tpcheck does not support", own.code, own.bits));
  const Shape shape(array->shape_ptr(), array->shape_ptr() + array->ndim());
  const Shape strides(array->stride_ptr(), array->stride_ptr() + array->ndim());
  const nb::gil_scoped_release released;
  return strided_tensor(*type, shape, strides, array->data(), array);
}

Tensors tensors_of(nb::handle sources) {
  Tensors tensors;
  for (const auto [name, source] : nb::cast<nb::dict>(sources))
    tensors[nb::cast<std::string>(name)] = tensor_of(source);
  return tensors;
}

nb::tuple buffer_of(const Tensor& tensor, const Layout* layout) {
  const std::vector<std::byte> spread = layout != nullptr ? layout->spread(tensor.bytes()) : std::vector<std::byte>();
  const std::span<const std::byte> bytes = layout != nullptr ? spread : tensor.bytes();
  void* copy = operator new(bytes.size(), kAlignment);
  const nb::capsule owner(copy, [](void* memory) noexcept { operator delete(memory, kAlignment); });
  std::memcpy(copy, bytes.data(), bytes.size());
  const Layout place = layout != nullptr ? *layout : Layout::packed(tensor.shape(), 1);
  return nb::make_tuple(nb::ndarray<nb::numpy, uint8_t>(copy, {bytes.size()}, owner), name_of(tensor.type()),
                        place.shape, place.steps, place.offset);
}

}  // namespace tpcheck::python
