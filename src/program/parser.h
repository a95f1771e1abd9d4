#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "data/catalog.h"
#include "program/program.h"

namespace tpcheck {

struct ParseOptions {
  std::map<std::string, int64_t> dims;  // Replace the sizes of the dims of these names, where there are any.
  std::optional<std::filesystem::path> checkpoint;  // Replaces the program's `checkpoint`.
  std::optional<Scalar> state;                      // Replaces the type of each float state that accumulates.
  bool half_record = false;                         // As if the program said `record half`.
  bool inits_are_defaults = false;                  // A case may replace the `init` of any tensor that a file declares.
  bool may_only_declare = false;                    // A program that has nothing but `tensors` is no error.
  std::shared_ptr<const Catalog> served;            // Is read in place of the checkpoint, which only names it.
  std::map<std::string, std::string_view> texts;    // Are imported in place of the files of these names.
  std::optional<std::string> text;                  // Is loaded in place of the program's file, which only names it.
  std::string prelude;                              // Statements that go before the program's first line.
};

inline constexpr const char* kPreludeName = "<arguments>";

// The file computes nothing, but has functions for others to import.
class OnlyFunctions : public InputError {
 public:
  using InputError::InputError;
};

// Both throw InputError for a bad program, and Unsupported for one whose formulas or data are out of reach.
Program parse_program(std::string_view text, const std::filesystem::path& path, const ParseOptions& options = {});
Program load_program(const std::filesystem::path& path, const ParseOptions& options = {});

// The text that `load_program` read. None for a pipe, which cannot be read again.
std::optional<std::string> text_of(const Program& program, const ParseOptions& options);

}  // namespace tpcheck
