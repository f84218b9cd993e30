#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace dunnock::onnx {

/// The files that hold a model's weights. Only those inside the model's folder are read.
class ExternalData {
 public:
  /// For a model in memory, which has no folder.
  ExternalData() = default;
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  /// The `size` bytes that a tensor's external_data entries point to.
  std::string_view read(const std::map<std::string, std::string>& entries, size_t size);
  int64_t bytes_given() const { return static_cast<int64_t>(bytes_given_); }

 private:
  std::filesystem::path resolve(const std::string& location) const;

  std::optional<std::filesystem::path> model_;
  std::map<std::filesystem::path, std::string> files_;
  uintmax_t bytes_given_ = 0;
};

}  // namespace dunnock::onnx
