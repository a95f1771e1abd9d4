#pragma once

#include <string>

#include "ptx/tensor_map.h"
#include "ptx/type.h"

namespace tpcheck::ptx {

const Type& type_of(TensorMap::Element element);

// Why cuTensorMapEncodeTiled would refuse to make the map, or nothing.
std::string fault_of(const TensorMap& map);

}  // namespace tpcheck::ptx
