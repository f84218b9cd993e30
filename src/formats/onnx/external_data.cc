#include "formats/onnx/external_data.h"

#include <algorithm>
#include <charconv>

#include "core/error.h"
#include "core/files.h"

namespace dunnock::onnx {
namespace {

namespace fs = std::filesystem;

uint64_t number_entry(const std::map<std::string, std::string>& entries, const std::string& key,
                      uint64_t fallback) {
  const auto found = entries.find(key);
  if (found == entries.end()) return fallback;
  const std::string& text = found->second;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    refuse("its external data has the {} '{}', which is not a count of bytes", key, text);
  }
  return number;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
             folder.end();
}

}  // namespace

fs::path ExternalData::resolve(const std::string& location) const {
  if (!model_)
    refuse("its data is in the file '{}', so the model must be read from its own file", location);
  const fs::path relative(location);
  if (location.empty() || location.find('\0') != std::string::npos || relative.has_root_path() ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    refuse("its data is said to be in '{}', which is outside the model's folder", location);
  }
  std::error_code error;
  const fs::path folder = fs::absolute(*model_, error).parent_path();
  fs::path file = fs::canonical(folder / relative, error);
  if (error) {
    refuse("its data is in '{}', which must be beside the model: {}", location, error.message());
  }
  // Download caches link both the model and its data into one other folder.
  if (!is_inside(file, fs::canonical(folder, error)) &&
      !is_inside(file, fs::canonical(*model_, error).parent_path())) {
    refuse("its data is in '{}', a link that leads outside the model's folder", location);
  }
  return file;
}

std::string_view ExternalData::read(const std::map<std::string, std::string>& entries,
                                    size_t size) {
  const std::string location = entries.contains("location") ? entries.at("location") : "";
  const fs::path path = resolve(location);
  if (!files_.contains(path)) files_.emplace(path, read_file(path));
  const std::string_view file = files_.at(path);

  const uint64_t offset = number_entry(entries, "offset", 0);
  if (const uint64_t length = number_entry(entries, "length", size); length != size) {
    refuse("it takes {} bytes, but its external data has the length {}", size, length);
  }
  if (offset > file.size() || size > file.size() - offset) {
    refuse("it takes {} bytes from offset {} of '{}', which has only {}", size, offset, location,
           file.size());
  }
  if ((bytes_given_ += size) > kMaxFileBytes) {
    refuse("the model's external data is past the limit of {} bytes", kMaxFileBytes);
  }
  return file.substr(offset, size);
}

}  // namespace dunnock::onnx
