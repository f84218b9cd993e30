#pragma once

#include <memory>

#include "formats/model_source.h"
#include "formats/onnx/proto.h"

namespace dunnock::onnx {

ModelSource source_of(const std::shared_ptr<const ModelProto>& file);

}  // namespace dunnock::onnx
