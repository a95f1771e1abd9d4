#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "numeric/format.h"
#include "ptx/executor.h"

namespace tpcheck {

// What a kernel's parameter takes.
struct ParameterType {
  enum class Kind {
    Pointer,
    Float,
    Bool,
    Signed,
    Unsigned,
    Integer,  // Of unknown sign: an enum, or an integer of which only the PTX is known.
    Bits,     // Only the PTX is known, and it gives no type.
    Struct,
  };
  Kind kind = Kind::Bits;
  int bytes = 0;
  int alignment = 1;
  Scalar format = Scalar::F32;  // Of a Float.
  bool may_be_pointer = false;  // 64 bits, of which only the PTX is known, and not seen to be an address.
  std::string spelling;         // "float const*", or ".b32".
};

// A kernel as its author declared it.
struct KernelDeclaration {
  std::string entry;  // The name in the PTX.
  std::string name;   // With its namespaces and template arguments: "ops::scale<4>".
  std::vector<ParameterType> parameters;

  // Whether `wanted` is the entry, or the name, with or without its template arguments. Outer namespaces may be left
  // out.
  bool answers_to(std::string_view wanted) const;
  // "ops::scale<4>(float*, int)"
  std::string text() const;
};

// Whether `name` is `wanted` in some namespace.
bool ends_with_name(std::string_view name, std::string_view wanted);

// Types come from a kernel's mangled name, which for extern "C" is one of `mangled_names`, or else from the PTX.
std::vector<KernelDeclaration> declarations_of(const ptx::Module& module, std::vector<std::string> mangled_names);

}  // namespace tpcheck
