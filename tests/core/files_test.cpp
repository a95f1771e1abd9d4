#include "core/files.h"

#include <sys/resource.h>

#include <csignal>
#include <thread>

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

TEST_CASE("a limit on a file's size holds for a stream too", "[files]") {
  const TemporaryFolder folder;
  write_file(folder.path() / "file", std::string(1024, 'a'));
  CHECK(read_file(folder.path() / "file", "a note", 1024).size() == 1024);
  CHECK_THROWS_WITH(read_file(folder.path() / "file", "a note", 1023), "a note is limited to 1023 B");
  CHECK_THROWS_WITH(read_file("/dev/zero", "a note", 1 << 20), "a note is limited to 1 MiB");
}

TEST_CASE("a write that runs out of room leaves the earlier file, also behind a link", "[files]") {
  const TemporaryFolder folder;
  write_file(folder.path() / "file", "earlier");
  fs::create_symlink("file", folder.path() / "link");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small = {100, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  int refusals = 0;
  setrlimit(RLIMIT_FSIZE, &small);
  for (const char* name : {"file", "link", "new"}) {
    try {
      write_file(folder.path() / name, std::string(200, 'a'));
    } catch (const InputError&) {
      ++refusals;
    }
  }
  setrlimit(RLIMIT_FSIZE, &usual);
  CHECK(refusals == 3);
  CHECK(read_file(folder.path() / "file") == "earlier");
  CHECK(std::distance(fs::directory_iterator(folder.path()), fs::directory_iterator()) == 2);
}

TEST_CASE("writers that share a folder each keep their own file, and a repeat keeps its name", "[files]") {
  const TemporaryFolder folder;
  const auto add = [&](size_t writer) {
    return add_file([&](int number) { return folder.path() / "new" / std::to_string(number); },
                    [&](const fs::path& path) { write_file(path, std::string(5000, 'a' + writer)); });
  };
  std::vector<fs::path> names(16);
  {
    std::vector<std::jthread> writers(names.size());
    for (size_t i = 0; i < names.size(); ++i) writers[i] = std::jthread([&, i] { names[i] = add(i); });
  }
  for (size_t i = 0; i < names.size(); ++i) {
    CHECK(read_file(names[i]) == std::string(5000, 'a' + i));
    CHECK(add(i) == names[i]);
  }
  CHECK(std::distance(fs::directory_iterator(folder.path() / "new"), fs::directory_iterator()) == 16);
}

}  // namespace
}  // namespace tpcheck
