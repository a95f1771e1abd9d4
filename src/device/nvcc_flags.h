#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "program/launch.h"

namespace tpcheck {

// The source's own, with `$NAME` expanded and without those that choose an architecture. Throws InputError for a
// variable that is not set.
std::vector<std::string> nvcc_flags(const Source& source);

// The folders that `-I` and `-isystem` name.
std::vector<std::filesystem::path> include_folders(const std::vector<std::string>& flags);

// The files that `--options-file` names, which hold more flags.
std::vector<std::filesystem::path> option_files(const std::vector<std::string>& flags);

// Whether the header is one of PyTorch's, or one that those include.
bool belongs_to_pytorch(std::string_view header);

// What PyTorch's extension builder adds to `flags`. The headers are those that the flags already lead to from `folder`,
// or else those of python3's torch. Empty where there are none.
std::vector<std::string> pytorch_flags(const std::vector<std::string>& flags, const std::filesystem::path& folder);

}  // namespace tpcheck
