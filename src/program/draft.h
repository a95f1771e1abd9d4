#pragma once

#include "program/data_reader.h"
#include "program/lowering.h"
#include "program/parser.h"

namespace tpcheck {

// A program while it is being read.
struct Draft {
  Draft(const std::filesystem::path& path, const ParseOptions& given) : options(given) {
    program.path = path;
    program.half_record = given.half_record;
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  const ParseOptions& options;
  Program program;
  SizeSpace sizes{program.dims};
  Names names;
  NameScope scope{names, sizes};
  Graph graph{program.nodes, sizes};
  Lowering lowering{names, scope, graph};
  DataReader data{scope, sizes, options.checkpoint, options.served.get()};
};

}  // namespace tpcheck
