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

ModelSource source_of(const Blob& file, onnx::ExternalData external) {
  if (tflite::is_tflite(file.bytes)) return tflite::source_of(file.bytes);
  refuse_lookalikes(file.bytes);
  return onnx::source_of(
      std::make_shared<const onnx::ModelProto>(onnx::decode_model(file.bytes, external)));
}

/// A TFLite source with its own copy of the bytes.
ModelSource with_own_bytes(std::string_view bytes) {
  const auto copy = std::make_shared<const std::string>(bytes);
  ModelSource source = tflite::source_of(*copy);
  source.import_at = [copy, import = source.import_at](const auto&... arguments) {
    return import(arguments...);
  };
  return source;
}

OpenedModel open_file(Blob file, onnx::ExternalData external) {
  const bool is_tflite = tflite::is_tflite(file.bytes);
  ModelSource source = source_of(file, std::move(external));
  // The import makes another copy of the weights, so an ONNX file's own go first.
  if (!is_tflite) file = {};
  ImportedModel imported = import_source(source);
  if (!imported.depends_on_sizes) return {std::move(imported.graph)};
  return {std::move(imported.graph), is_tflite ? with_own_bytes(file.bytes) : std::move(source)};
}

Graph fixed_graph(OpenedModel model) {
  if (!model.graph) model.source->refuse_free_sizes();
  return std::move(*model.graph);
}

}  // namespace

OpenedModel open_model(const std::filesystem::path& path) {
  return within(path.string(), [&] {
    return open_file(Blob::map(path, kMaxFileBytes), onnx::ExternalData(path));
  });
}

OpenedModel open_model_bytes(std::string_view bytes) { return open_file({bytes}, {}); }

Graph read_model(const std::filesystem::path& path) { return fixed_graph(open_model(path)); }
Graph parse_model(std::string_view bytes) { return fixed_graph(open_model_bytes(bytes)); }

}  // namespace dunnock
