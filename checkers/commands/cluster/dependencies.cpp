#include "checkers/commands/cluster/dependencies.h"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <functional>
#include <set>

#include "core/files.h"
#include "device/nvcc_flags.h"
#include "program/launch.h"

namespace tpcheck::cluster {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;
using Strings = std::vector<std::string>;

constexpr const char* kBlanks = " \t\r\n";

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

Strings split(const std::string& text, const std::string& separators) {
  Strings words;
  boost::split(words, text, boost::is_any_of(separators));
  std::erase(words, "");
  return words;
}

Strings lines_of_file(const fs::path& file) {
  std::string text = read_file(file);
  for (const char* continuation : {"\\\n", "\\\r\n", "\\\r"}) boost::replace_all(text, continuation, " ");
  return split(text, "\r\n");
}

// Of the files that exist: those of `first`, and in turn those that each one names.
Paths closure(const Paths& first, const std::function<Paths(const fs::path&)>& named_by) {
  Paths files;
  std::set<fs::path> seen;
  const auto add = [&](const Paths& named) {
    for (const fs::path& file : named) {
      if (is_file(file) && seen.insert(fs::absolute(file).lexically_normal()).second) files.push_back(file);
    }
  };
  add(first);
  for (size_t done = 0; done < files.size();) add(named_by(files[done++]));
  return files;
}

Paths local_folders(const Strings& flags, const fs::path& base) {
  Paths folders;
  for (const fs::path& folder : include_folders(flags)) {
    if (folder.is_relative()) folders.push_back(base / folder);
  }
  return folders;
}

// A macro may name a header, so any word of a directive or a flag is taken for one.
Paths cuda_files(const fs::path& source, Strings flags, const fs::path& base) {
  for (const fs::path& file : option_files(flags)) {
    if (is_file(base / file)) std::ranges::move(split(read_file(base / file), kBlanks), std::back_inserter(flags));
  }
  const Paths folders = local_folders(flags, base);
  const auto add_named = [&](const std::string& text, const fs::path& beside, Paths& files) {
    for (const char* separators : {"\"<>", "\"<>\\=,() \t\r"}) {
      for (const fs::path name : split(text, separators)) {
        if (name.is_absolute()) continue;
        files.push_back(beside / name);
        for (const fs::path& folder : folders) files.push_back(folder / name);
      }
    }
  };
  Paths first = {source};
  for (const std::string& flag : flags) {
    add_named(flag, base, first);
    add_named(flag, source.parent_path(), first);
  }
  return closure(first, [&](const fs::path& file) {
    Paths files;
    for (const std::string& line : lines_of_file(file)) {
      const Strings words = split(line, "# \t\"<");
      if (line.find('#') != std::string::npos && !words.empty() && (words[0] == "include" || words[0] == "define"))
        add_named(line, file.parent_path(), files);
    }
    return files;
  });
}

// The dotted names that a file may import, with the leading dots of relative ones.
Strings imported_names(const fs::path& file) {
  Strings names;
  std::string statement;
  for (const std::string& line : lines_of_file(file)) {
    statement += line.substr(0, line.find('#')) + " ";
    const size_t keyword = statement.find("import");
    const bool is_from = statement.find("from ") < keyword && keyword != std::string::npos;
    if (is_from && statement.find('(', keyword) != std::string::npos &&
        statement.find(')', keyword) == std::string::npos)
      continue;
    for (const std::string& part : split(std::exchange(statement, ""), ";:")) {
      const Strings words = split(part, ",() \t\r");
      const auto import = std::ranges::find(words, "import");
      if (import == words.end()) continue;
      const std::string package = import == words.begin() ? "" : import[-1];
      for (auto name = import + 1; name != words.end(); ++name)
        names.push_back(package + (package.empty() || package.ends_with('.') ? "" : ".") + *name);
    }
  }
  return names;
}

// Any folder above the source may be where its package is imported from.
Paths python_files(const fs::path& source, const Strings& flags, const fs::path& base) {
  Paths roots = local_folders(flags, base);
  Paths first = {fs::absolute(source).lexically_normal()};
  for (fs::path folder = first[0]; folder.has_relative_path();) {
    folder = folder.parent_path();
    if (folder.filename().string().ends_with("-packages")) break;
    roots.push_back(folder);
    first.push_back(folder / "__init__.py");
  }
  return closure(first, [&](const fs::path& file) {
    Paths files;
    for (const std::string& name : imported_names(file)) {
      const size_t dots = std::min(name.find_first_not_of('.'), name.size());
      fs::path package = fs::absolute(file).lexically_normal();
      for (size_t level = 0; level < dots; ++level) package = package.parent_path();
      for (fs::path module : dots > 0 ? Paths{package} : roots) {
        for (const std::string& part : split(name, ".")) {
          module /= part;
          files.insert(files.end(), {module / "__init__.py", module.string() + ".py"});
        }
      }
    }
    return files;
  });
}

Paths files_of(const Source& source) {
  const fs::path base = fs::path(source.location.file).parent_path();
  if (source.path.extension() == ".ptx") return {source.path};
  try {
    const Strings flags = nvcc_flags(source);
    return source.is_triton() ? python_files(source.path, flags, base) : cuda_files(source.path, flags, base);
  } catch (const InputError&) {
    return {source.path};  // The target that compiles it will say why, if there is one.
  }
}

}  // namespace

std::vector<fs::path> dependencies_of(const Program& program) {
  Paths files = program.other_files;
  files.push_back(program.path);
  for (const Source& source : program.sources) {
    if (program.has_launches()) std::ranges::move(files_of(source), std::back_inserter(files));
  }
  std::erase_if(files, std::not_fn(is_file));
  return files;
}

}  // namespace tpcheck::cluster
