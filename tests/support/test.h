#pragma once

// Debian 12 has Catch2 2, and Debian 13 has Catch2 3.
#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
using Catch::Approx;
#else
#include <catch2/catch.hpp>
#endif

#include <filesystem>
#include <string>

namespace tpcheck::test {

inline std::filesystem::path source_dir() { return TPCHECK_SOURCE_DIR; }

// Outside material that is no part of the project. A test that needs it warns and returns where it is missing.
inline std::filesystem::path shared_dir() { return source_dir().parent_path() / "shared"; }

inline bool contains(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

}  // namespace tpcheck::test
