#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tpcheck::test {

// A parser to fuzz, with what a command does next with its result.
class FuzzSubject {
 public:
  virtual ~FuzzSubject() = default;

  // Inputs that are read without an error.
  virtual std::vector<std::string> seeds() const = 0;
  // Throws LocatedError for bad input. Any other exception is a fault.
  virtual void read(std::string_view input) const = 0;
  // Whether changes of whole words make sense.
  virtual bool is_text() const { return true; }
};

// Each may write to `folder`, and reads no file outside it but the seeds.
std::unique_ptr<FuzzSubject> program_subject(const std::filesystem::path& folder);
std::unique_ptr<FuzzSubject> declarations_subject(const std::filesystem::path& folder);  // And machines.
std::unique_ptr<FuzzSubject> gguf_subject(const std::filesystem::path& folder);
// And indexes, configs and cases.
std::unique_ptr<FuzzSubject> safetensors_subject(const std::filesystem::path& folder);
std::unique_ptr<FuzzSubject> ptx_subject(const std::filesystem::path& folder);

// By the name of one of those, such as "ptx".
std::unique_ptr<FuzzSubject> subject_named(std::string_view name, const std::filesystem::path& folder);

}  // namespace tpcheck::test
