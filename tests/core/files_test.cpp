#include "core/files.h"

#include "core/error.h"
#include "tests/support/test.h"

namespace tpcheck {
namespace {

namespace fs = std::filesystem;

TEST_CASE("a written file reads back whole, and leaves nothing beside it", "[files]") {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "new" / "file";
  const std::string bytes("a\0\r\n\xff", 5);
  write_file(path, "to be replaced");
  write_file(path, bytes);
  CHECK(read_file(path) == bytes);
  CHECK(std::distance(fs::directory_iterator(path.parent_path()), fs::directory_iterator()) == 1);
}

TEST_CASE("writing through a link keeps the link", "[files]") {
  const TemporaryFolder folder;
  fs::create_symlink(folder.path() / "target", folder.path() / "link");
  write_file(folder.path() / "link", "text");
  CHECK(fs::is_symlink(folder.path() / "link"));
  CHECK(read_file(folder.path() / "target") == "text");
}

TEST_CASE("a file that cannot be read or written is bad input", "[files]") {
  const TemporaryFolder folder;
  write_file(folder.path() / "file", "");
  CHECK_THROWS_AS(read_file(folder.path() / "missing"), InputError);
  CHECK_THROWS_AS(read_file(folder.path()), InputError);
  CHECK_THROWS_AS(write_file(folder.path() / "file" / "below", ""), InputError);
}

}  // namespace
}  // namespace tpcheck
