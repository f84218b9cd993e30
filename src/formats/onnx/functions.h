#pragma once

#include <vector>

#include "formats/onnx/proto.h"

namespace dunnock::onnx {

/// Replaces each call of one of the functions by the nodes of its body, in subgraphs too.
void inline_functions(const std::vector<FunctionProto>& functions, GraphProto& graph);

}  // namespace dunnock::onnx
