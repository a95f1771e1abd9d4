#pragma once

#include <filesystem>
#include <optional>

#include "data/checkpoint.h"
#include "program/scope.h"

namespace tpcheck {

// Reads the data of declarations, and checks it against their types and ranges.
class DataReader {
 public:
  // A checkpoint given here replaces the program's.
  DataReader(const NameScope& scope, SizeSpace& sizes, std::optional<std::filesystem::path> checkpoint,
             const Catalog* served)
      : scope_(scope), sizes_(sizes), path_(std::move(checkpoint)) {
    if (served != nullptr) checkpoint_.emplace(path_.value(), *served);
  }

  void name_checkpoint(const std::filesystem::path& path, const Location& location);

  // Sets the tensor's data. Constant data that is infinite widens the range that was left undeclared.
  // `rows(..., transposed = true)` turns the declared shape into the buffer's.
  void read(const Expr& expr, TensorDecl& tensor);
  // Before `read` of `rows` or `load`, for a declaration with no type: sets that of the checkpoint's tensor, and with
  // `with_shape` also the shape that would have been declared.
  void adopt(const Expr& data, TensorDecl& tensor, bool with_shape);
  // The value of `metadata("KEY")`, which is finite. Empty if the key is missing and the call has a default.
  std::optional<double> metadata(const Expr& call);
  // The value of `stored_type("NAME")`: a type's name, or None.
  std::string stored_type(const Expr& call);

  // Those of the checkpoint.
  std::vector<std::filesystem::path> files() const;

 private:
  Data data(const Expr& expr, TensorDecl& tensor);
  Data random(const Expr& call, const TensorDecl& tensor) const;
  Data list(const Expr& expr, const TensorDecl& tensor) const;
  Data load(const Expr& call, TensorDecl& tensor);
  Number number(const Expr& expr, const TensorDecl& tensor) const;
  void flatten(const Expr& expr, std::span<const int64_t> shape, const TensorDecl& tensor, data::List& list) const;
  void check_scales(const TensorDecl& tensor, const Location& location) const;
  void check_values(TensorDecl& tensor, const Location& location) const;
  Shape fixed_shape(const TensorDecl& tensor, const Location& location) const;
  // What `call` reads, to begin a message. Throws if there is no checkpoint.
  std::string subject(const Expr& call, const std::string& item) const;
  std::string subject(const Expr& call, const TensorDecl& tensor) const;
  Checkpoint& checkpoint();
  StoredTensor find(const Expr& call, const TensorDecl& tensor);

  const NameScope& scope_;
  SizeSpace& sizes_;
  std::optional<std::filesystem::path> path_;
  std::optional<Location> named_at_;
  std::optional<Checkpoint> checkpoint_;
};

}  // namespace tpcheck
