#include "tests/fuzzers/subject.h"

#include <map>
#include <stdexcept>

namespace tpcheck::test {

std::unique_ptr<FuzzSubject> subject_named(std::string_view name, const std::filesystem::path& folder) {
  const std::map<std::string_view, decltype(&program_subject)> makers = {{"program", program_subject},
                                                                         {"declarations", declarations_subject},
                                                                         {"gguf", gguf_subject},
                                                                         {"safetensors", safetensors_subject},
                                                                         {"ptx", ptx_subject}};
  if (!makers.contains(name)) throw std::invalid_argument("there is no fuzzer named " + std::string(name));
  return makers.at(name)(folder);
}

}  // namespace tpcheck::test
