#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/error.h"
#include "data/tensor.h"
#include "device/signature.h"
#include "numeric/number.h"

namespace tpcheck::cuda {

// One parameter of a kernel, at one launch.
class Parameter {
 public:
  // `kernel` and `launch` must outlive it.
  Parameter(const KernelDeclaration& kernel, size_t index, const Location& launch)
      : kernel_(kernel), type_(kernel.parameters[index]), index_(index), launch_(launch) {}

  // For a number in its argument that has a type of its own.
  Parameter with_type(Scalar type) const;

  const ParameterType& type() const { return type_; }
  bool is_pointer() const { return type_.kind == ParameterType::Kind::Pointer; }
  // Whether it has that size, and no known type to convert to.
  bool takes_bits_of(Scalar type) const;

  // Each throws InputError if the parameter takes no such thing. `argument` describes it.
  void require_pointer(const std::string& argument) const;
  void require_number(const std::string& argument) const;
  void require_struct(const std::string& argument, size_t bytes) const;

  // The bytes of the value in the parameter's type. Each throws InputError for one that the type cannot take, and
  // Unsupported where the type is not known.
  std::vector<std::byte> bytes_for(const Number& number) const;
  std::vector<std::byte> bytes_for(const Tensor& scalar) const;

 private:
  std::string mismatch(const std::string& argument, const std::string& problem) const;
  uint64_t bits_for(const Number& number) const;
  uint64_t integer_bits(const Number& number) const;

  const KernelDeclaration& kernel_;
  ParameterType type_;
  bool has_own_type_ = false;
  size_t index_;
  const Location& launch_;
};

}  // namespace tpcheck::cuda
