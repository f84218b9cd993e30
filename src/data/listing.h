#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/blob.h"
#include "data/array.h"

namespace dunnock::data {

enum class FileKind : uint8_t { kImage, kNpy, kNpz, kRaw, kCsv, kWav };
enum class Part : uint8_t { kUnsplit, kTrain, kTest };

/// A file that holds samples.
struct File {
  /// For messages. It is the file's path, unless the file is in memory.
  std::string name;
  FileKind kind = FileKind::kImage;
  Part part = Part::kUnsplit;
  /// Its class folder, if it has one.
  std::string label;
  /// Set for a file that is in an archive, or is kept open.
  std::optional<Blob> contents;
  /// Set for tensors from memory, which stand for an .npz.
  std::shared_ptr<const std::map<std::string, Array>> arrays;

  Blob load() const { return contents ? *contents : Blob::map(name); }
};

struct Listing {
  std::vector<File> files;
  /// What was left out that may have been meant as a sample.
  std::vector<std::string> notes;
};

/// The sample files of a folder or archive, sorted by path, with the splits and classes that their
/// folders give them; or the file that `path` is.
Listing list_labelled(const std::filesystem::path& path);
/// The same, whatever folders they are in.
Listing list_unlabelled(const std::filesystem::path& path);

}  // namespace dunnock::data
