#pragma once

#include <filesystem>
#include <map>
#include <tuple>

#include "checkers/report/report.h"

namespace tpcheck {

// The bounds and measured errors in an earlier JSON report.
class Baseline {
 public:
  // A figure may grow by `slack` times itself. Throws InputError.
  Baseline(std::filesystem::path path, double slack);

  // Adds a finding for each figure that has grown, and a note for what cannot be compared.
  void compare(ProgramReport& report) const;
  const std::filesystem::path& path() const { return path_; }

  struct Key {
    std::string tensor;
    std::string target;
    std::string figure;

    bool operator<(const Key& other) const {
      return std::tie(tensor, target, figure) < std::tie(other.tensor, other.target, other.figure);
    }
  };
  using Figures = std::map<Key, double>;

 private:
  const Figures* figures_for(const std::filesystem::path& program, bool is_checkpoint) const;

  std::filesystem::path path_;
  double slack_;
  std::map<std::filesystem::path, Figures> programs_;
};

}  // namespace tpcheck
