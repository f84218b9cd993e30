#pragma once

#include <string_view>

#include "graph/graph.h"

namespace dunnock::tflite {

/// By the file's identifier.
bool is_tflite(std::string_view bytes);

Graph import_model(std::string_view bytes);

}  // namespace dunnock::tflite
