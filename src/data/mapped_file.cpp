#include "data/mapped_file.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>

#include "core/byte_size.h"
#include "core/error.h"

namespace tpcheck {

MappedFile::MappedFile(const std::filesystem::path& file) : path(file) {
  namespace ipc = boost::interprocess;
  const auto fail = [&](const std::string& cause) { throw InputError({path.string()}, cause); };
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) fail("cannot read the file: " + error.message());
  if (size < 8) fail(fmt::format("the file is truncated: it has only {} bytes", size));
  try {
    const auto region =
        std::make_shared<ipc::mapped_region>(ipc::file_mapping(path.c_str(), ipc::read_only), ipc::read_only);
    bytes = {static_cast<const std::byte*>(region->get_address()), region->get_size()};
    owner = region;
  } catch (const ipc::interprocess_exception& failure) {
    fail(fmt::format("cannot read the file, whose {} are mapped into memory: {}", size_text(size), failure.what()));
  }
  if (text().starts_with("version https://git-lfs"))
    fail("the file is a git-lfs pointer, and not the data: fetch that with `git lfs pull`");
}

void release_pages(std::span<const std::byte> bytes) {
  const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % boost::interprocess::mapped_region::get_page_size();
  if (!bytes.empty()) madvise(const_cast<std::byte*>(bytes.data()) - before, before + bytes.size(), MADV_DONTNEED);
}

}  // namespace tpcheck
