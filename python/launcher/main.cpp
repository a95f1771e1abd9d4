// The `tpcheck` that pip puts on PATH. The command itself lies in the package, beside the libraries that the wheel
// bundles, and a wheel cannot know the way there from pip's folder of scripts. This finds it without starting Python.
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <string>

int main(int /*argc*/, char** argv) {
  std::error_code ignored;
  const std::filesystem::path prefix =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  // Virtual environments, conda and --user; Fedora's Python; Debian's; --target.
  for (const char* packages :
       {"lib/" TPCHECK_PYTHON_NAME "/site-packages", "lib64/" TPCHECK_PYTHON_NAME "/site-packages",
        "lib/" TPCHECK_PYTHON_NAME "/dist-packages", ""}) {
    std::string command = prefix / packages / "tpcheck/bin/tpcheck";
    argv[0] = command.data();
    execv(argv[0], argv);
    if (errno != ENOENT && errno != ENOTDIR) break;
  }
  std::fprintf(stderr, "error: cannot start the tpcheck package under %s (%s); try `python3 -m tpcheck`\n",
               prefix.c_str(), std::strerror(errno));
  return 2;
}
