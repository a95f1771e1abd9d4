#include "core/files.h"
#include "program/launch.h"
#include "program/libraries.h"
#include "tests/program/parsing.h"

namespace tpcheck {
namespace {

namespace fs = std::filesystem;

class Libraries {
 public:
  Libraries(std::initializer_list<std::pair<std::string, std::string>> files) {
    for (const auto& [name, text] : files) write_file(paths_.emplace_back(path(name)), text);
  }

  fs::path path(const std::string& name) const { return folder_.path() / name; }
  Program load() const { return load_program(paths_[0]); }

  // "FILE:LINE: cause", with paths from the folder.
  std::string error() const {
    try {
      load();
    } catch (const InputError& error) {
      std::string text = to_string(error.location) + ": " + error.what();
      const std::string folder = path("").string();
      for (size_t at = text.find(folder); at != std::string::npos; at = text.find(folder))
        text.erase(at, folder.size());
      return text;
    }
    return "no error";
  }

  std::string programs() const {
    std::vector<fs::path> kept = paths_;
    drop_libraries(kept);
    std::string names;
    for (const fs::path& file : kept) names += file.stem().string() + " ";
    return names;
  }

 private:
  TemporaryFolder folder_;
  std::vector<fs::path> paths_;
};

TEST_CASE("a file is imported once, and its paths start at its own folder", "[imports]") {
  const Libraries files = {
      {"main.tp",
       "import \"lib/a.tp\"\nimport \"lib/../lib/b.tp\"\ninput x : f32[D]\noutput y = f(x)\nlaunch k<<<1, 1>>>(x, y)"},
      {"lib/a.tp", "\ufeffimport \"b.tp\"\r\nsource \"k.cu\"\r\nfunction f(a) {\r\n\treturn g(a) * D\r\n}\r\n"},
      {"lib/b.tp", "dim D = 4\nfunction g(a) = exp(a)"},
  };
  const Program program = files.load();
  CHECK(test::tree_of_y(program) == "*(exp(x), D)");
  CHECK(program.sources.at(0).path == files.path("lib/k.cu"));
}

TEST_CASE("an error names the file that has it", "[imports]") {
  const std::string main = "input x : f32[2]\nimport \"a.tp\"\noutput y = f(x)";
  const auto error = [&](const std::string& a) { return Libraries{{"main.tp", main}, {"a.tp", a}}.error(); };
  CHECK(error("\nfunction f(a) = a + b") == "a.tp:2: `b` is not defined; in `f`, called at main.tp:3");
  CHECK(error("\n\ndim D =") ==
        "a.tp:3: expected a value, found the end of the line; in the file imported at main.tp:2");
  CHECK(error("x = 1").starts_with("a.tp:1: `x` is already defined at main.tp:1"));
  CHECK(error("import \"main.tp\"")
            .starts_with("a.tp:1: the imports form a cycle: main.tp imports a.tp imports main.tp"));
  CHECK(error("\nimport \"b.tp\"").starts_with("a.tp:2: cannot import b.tp: "));
  CHECK(error("import b").starts_with("a.tp:1: expected a file's name in double quotes"));
  CHECK(Libraries{{"a.tp", "function f(a) = a"}}.error() ==
        "a.tp:1: this file has functions but no output: import it from a program");
}

TEST_CASE("a library is told from a program, and from a broken one", "[imports]") {
  const Libraries files = {
      {"program.tp", "dim D = 2\nimport \"weights.tp\"\nimport \"base.tp\"\noutput z = w"},
      {"weights.tp", "param w : f32[D] = 1"},
      {"base.tp", "input x : f32\noutput y = x"},
      {"functions.tp", "eps = 1e-5\nfunction f() {\n  input x : f32\n  output y = x\n  return y\n}"},
      {"through_import.tp", "import \"base.tp\""},
      {"through_call.tp", "import \"functions.tp\"\nz = f()"},
      {"unfinished.tp", "function f(a) = a\ninput x : f32\ny = f(x)"},
      {"broken.tp", "function f(a = a"},
      {"empty.tp", ""},
  };
  CHECK(files.programs() == "program base through_import through_call unfinished broken empty ");
}

}  // namespace
}  // namespace tpcheck
