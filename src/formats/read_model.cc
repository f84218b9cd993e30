#include "formats/read_model.h"

#include "core/blob.h"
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

Graph import_model(Blob file, onnx::ExternalData external) {
  if (tflite::is_tflite(file.bytes)) return tflite::import_model(file.bytes);
  refuse_lookalikes(file.bytes);
  const onnx::ModelProto model = onnx::decode_model(file.bytes, external);
  // The import makes another copy of the weights, so the files' own go first.
  file = {};
  external = {};
  return onnx::import_model(model);
}

}  // namespace

Graph read_model(const std::filesystem::path& path) {
  return within(path.string(), [&] {
    return import_model(Blob::map(path, kMaxFileBytes), onnx::ExternalData(path));
  });
}

Graph parse_model(std::string_view bytes) { return import_model({bytes}, {}); }

}  // namespace dunnock
