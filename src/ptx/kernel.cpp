#include "ptx/kernel.h"

namespace tpcheck::ptx {

Location Kernel::location_of(const Instruction& instruction) const {
  const Provenance& statement = statements[instruction.statement];
  const auto file = module->source_files.find(statement.source.file);
  if (statement.source.line == 0 || file == module->source_files.end()) return {module->file, statement.line};
  return {file->second, statement.source.line};
}

}  // namespace tpcheck::ptx
