#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "device/signature.h"

namespace tpcheck {

// What a kernel's declaration tells of a program for it.
struct Outline {
  struct Parameter {
    enum class Kind {
      Read,  // The first three are pointers.
      Written,
      Updated,
      Integer,
      Real,
      Bool,
      Struct,
      Other,  // It is passed as `value`.
    };
    std::string name;
    Kind kind = Kind::Other;
    std::string type;           // In the language, or empty if it is not known.
    std::string value;          // Its default, as the language would write it.
    std::string remark;         // What the user should know or check.
    bool is_described = false;  // Passed as a tensor map.
    bool is_constant = false;   // A template's argument, or a constexpr.
    std::vector<Parameter> members;
  };

  std::string name;
  bool is_triton = false;
  std::vector<Parameter> template_parameters;
  std::vector<Parameter> parameters;
};

// Stands wherever the user must fill something in. No program defines it, so a draft that has it is an error.
inline const std::string kTodo = "TODO";

// Whether the regular expression matches a part of the text, in either case.
bool mentions(const std::string& text, const char* pattern);

// Each throws InputError for a file that cannot be read.
std::vector<Outline> outline_cuda(const std::filesystem::path& file);
std::vector<Outline> outline_triton(const std::filesystem::path& file);
std::vector<Outline> outline_ptx(const ptx::Module& module, std::vector<std::string> mangled_names);

// From a C++ type of CUDA's or the standard library's, without `const` and `*`.
Outline::Parameter parameter_of_type(std::string name, const std::string& type, int pointers, bool is_const);

// The text of a program that launches these kernels of `file`.
std::string draft_program(const std::vector<Outline>& kernels, const std::string& file);

}  // namespace tpcheck
