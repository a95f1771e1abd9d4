#pragma once

#include "data/catalog.h"
#include "program/program.h"

// From a checkpoint's tensor to the data of a declaration. Each throws InputError, with no location, whose cause speaks
// of the checkpoint's tensor as "it".
namespace tpcheck {

// `stored` in the declaration's shape. U8 that has the shape of the declared blocks is those blocks.
StoredTensor as_declared(StoredTensor stored, const TensorDecl& tensor, const Shape& shape, bool omits_leading_ones);

// `rows`: the tensor as it is, which must have the declared type.
data::Load read_in_place(const std::string& name, const StoredTensor& stored, const TensorDecl& tensor);
// `load`: its values, rounded or quantized to the declared type.
data::Load read_converted(const std::string& name, const StoredTensor& stored, const TensorDecl& tensor);

}  // namespace tpcheck
