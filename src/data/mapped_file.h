#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace tpcheck {

// A file in memory, whose pages are read when they are first touched.
struct MappedFile {
  // Throws InputError if it cannot be read, is too short to be any file of tensors, or is a Git LFS pointer.
  explicit MappedFile(const std::filesystem::path& file);

  std::string_view text() const { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

  std::filesystem::path path;
  std::span<const std::byte> bytes;  // At least 8.
  std::shared_ptr<const void> owner;
};

// Lets the pages of some bytes of a MappedFile, and of nothing else, leave memory until they are touched again.
void release_pages(std::span<const std::byte> bytes);

}  // namespace tpcheck
