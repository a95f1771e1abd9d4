#pragma once

#include <filesystem>
#include <optional>

#include "data/safetensors.h"
#include "program/scope.h"

namespace tpcheck {

// Reads the data of declarations, and checks it against their types and ranges.
class DataReader {
 public:
  // A checkpoint given here replaces the program's.
  DataReader(const Scope& scope, SizeSpace& sizes, std::optional<std::filesystem::path> checkpoint)
      : scope_(scope), sizes_(sizes), path_(std::move(checkpoint)) {}

  void name_checkpoint(const std::filesystem::path& path, const Location& location);

  // Sets the tensor's data. Constant data that is infinite widens the range that was left undeclared.
  void read(const Expr& expr, TensorDecl& tensor);

 private:
  Data data(const Expr& expr, const TensorDecl& tensor);
  Data random(const Expr& call, const TensorDecl& tensor) const;
  Data list(const Expr& expr, const TensorDecl& tensor) const;
  Data load(const Expr& call, const TensorDecl& tensor);
  Number number(const Expr& expr, const TensorDecl& tensor) const;
  void flatten(const Expr& expr, std::span<const int64_t> shape, const TensorDecl& tensor, data::List& list) const;
  void check_values(TensorDecl& tensor, const Location& location) const;
  Shape fixed_shape(const TensorDecl& tensor, const Location& location) const;
  const TensorFile& checkpoint(const Location& location);

  const Scope& scope_;
  SizeSpace& sizes_;
  std::optional<std::filesystem::path> path_;
  std::optional<Location> named_at_;
  std::optional<TensorFile> file_;
};

}  // namespace tpcheck
