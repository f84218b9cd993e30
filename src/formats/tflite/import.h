#pragma once

#include <string_view>

#include "formats/model_source.h"

namespace dunnock::tflite {

/// By the file's identifier.
bool is_tflite(std::string_view bytes);

/// Keeps pointing into the bytes.
ModelSource source_of(std::string_view bytes);

}  // namespace dunnock::tflite
