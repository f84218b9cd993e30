#include "formats/read_model.h"

#include "core/error.h"
#include "core/files.h"
#include "formats/onnx/import.h"
#include "formats/tflite/import.h"

namespace dunnock {
namespace {

/// Explains the files that people most often take for a model.
void refuse_lookalikes(std::string_view bytes) {
  if (bytes.empty()) refuse("the file is empty");
  if (bytes.starts_with("version https://git-lfs")) {
    refuse("this is a Git LFS pointer, not the model; fetch that with `git lfs pull`");
  }
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\x89HDF")) {
    refuse("this is a ZIP or HDF5 archive, as PyTorch and Keras save; export to ONNX or TFLite");
  }
}

Graph import_model(std::string_view bytes, onnx::ExternalData external) {
  if (tflite::is_tflite(bytes)) return tflite::import_model(bytes);
  refuse_lookalikes(bytes);
  return onnx::import_model(onnx::decode_model(bytes, external));
}

}  // namespace

Graph read_model(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  return within(path.string(), [&] { return import_model(bytes, onnx::ExternalData(path)); });
}

Graph parse_model(std::string_view bytes) { return import_model(bytes, {}); }

}  // namespace dunnock
