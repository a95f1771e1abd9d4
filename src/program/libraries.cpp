#include "program/libraries.h"

#include <algorithm>
#include <map>
#include <set>

#include "program/function.h"
#include "program/parser.h"

namespace tpcheck {
namespace {

namespace fs = std::filesystem;

// What a file's statements outside its functions show.
struct Outline {
  bool has_results = false;  // Or claims.
  bool declares = false;     // Anything but functions, imports, dims and computed values.
  std::vector<fs::path> imports;

  void add(const Clause& clause) {
    if (clause.is("function")) {
      read_function(clause);
    } else if (clause.is("import")) {
      Statement statement(clause.tokens);
      statement.next();
      imports.push_back(identity_of(read_path(statement)));
    } else if (!clause.is("dim") && !begins_result(clause.tokens[1])) {
      declares = true;
      has_results |= clause.is("output") || clause.is("state") || clause.is("prove") || clause.is("measure");
      for (const auto* block : {&clause.body, &clause.otherwise}) {
        for (const Clause& inner : *block) add(inner);
      }
    }
  }
};

Outline outline_of(const fs::path& path) {
  Outline outline;
  try {
    const std::string text = read_program_text(path);
    ClauseReader reader(text, path.string());
    while (const auto clause = reader.next()) outline.add(*clause);
  } catch (const LocatedError&) {
    // Checking it as a program reports this.
    outline.has_results = true;
  }
  return outline;
}

// An import or a call may give it results that its own text does not show.
bool only_defines_functions(const fs::path& path) {
  try {
    load_program(path);
  } catch (const OnlyFunctions&) {
    return true;
  } catch (const LocatedError&) {
    // Likewise.
  }
  return false;
}

}  // namespace

void drop_libraries(std::vector<fs::path>& files) {
  std::map<fs::path, Outline> outlines;
  std::set<fs::path> imported;
  for (const fs::path& file : files) {
    const Outline& outline = outlines[file] = outline_of(file);
    for (const fs::path& other : outline.imports) {
      if (other != identity_of(file)) imported.insert(other);
    }
  }
  std::erase_if(files, [&](const fs::path& file) {
    const Outline& outline = outlines.at(file);
    return !outline.has_results &&
           (imported.contains(identity_of(file)) || (!outline.declares && only_defines_functions(file)));
  });
}

}  // namespace tpcheck
