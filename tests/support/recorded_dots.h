#pragma once

#include <fstream>
#include <map>
#include <sstream>
#include <vector>

#include "numeric/tensor_core.h"
#include "tests/support/test.h"

// Dot products that Khattak and Mikaitis recorded on NVIDIA GPUs.
namespace tpcheck::test {

struct RecordedDot {
  std::vector<double> a;
  std::vector<double> b;
  double c;
  uint64_t d;  // Its bits.
};

struct Recording {
  std::string name;
  std::string gpu;
  Generation generation;
  MatrixInstruction instruction;
  Scalar input;
  Scalar output;
  std::vector<RecordedDot> dots;
};

// From a file named GPU-INPUT-OUTPUT.txt.
inline Recording read_recording(const std::filesystem::path& path) {
  const std::map<std::string, Generation> generations = {
      {"v100", Generation::Volta},  {"a100", Generation::Ampere},   {"a2", Generation::Ampere},
      {"ada", Generation::Ada},     {"h100", Generation::Hopper},   {"h100_wgmma", Generation::Hopper},
      {"h200", Generation::Hopper}, {"b200", Generation::Blackwell}};
  std::istringstream name(path.stem().string());
  std::array<std::string, 3> parts;
  for (std::string& part : parts) std::getline(name, part, '-');
  const Scalar input = *scalar_named(parts[1]);
  const MatrixInstruction instruction = parts[0] == "h100_wgmma"      ? MatrixInstruction::Wgmma
                                        : format_of(input).bytes == 1 ? MatrixInstruction::Mma
                                                                      : MatrixInstruction::Wmma;
  Recording recording = {path.stem().string(), parts[0], generations.at(parts[0]),
                         instruction,          input,    *scalar_named(parts[2])};
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#')) continue;
    std::istringstream text(line);
    std::vector<uint64_t> words;
    for (uint64_t word = 0; text >> std::hex >> word;) words.push_back(word);
    const size_t depth = words.size() / 2 - 1;
    RecordedDot& dot =
        recording.dots.emplace_back(RecordedDot{.c = decode(words[2 * depth], recording.output), .d = words.back()});
    for (size_t k = 0; k < 2 * depth; ++k) (k < depth ? dot.a : dot.b).push_back(decode(words[k], input));
  }
  return recording;
}

// Empty, with a warning, where the recordings are missing.
inline std::vector<Recording> recordings() {
  const std::filesystem::path folder = shared_dir() / "tensor-cores" / "vectors";
  std::vector<Recording> all;
  if (!std::filesystem::exists(folder)) {
    WARN("skipped: " << folder << " is missing");
    return all;
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".txt") all.push_back(read_recording(entry.path()));
  }
  return all;
}

}  // namespace tpcheck::test
