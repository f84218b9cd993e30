#pragma once

#include "formats/onnx/proto.h"
#include "graph/graph.h"

namespace dunnock::onnx {

Graph import_model(const ModelProto& model);

}  // namespace dunnock::onnx
