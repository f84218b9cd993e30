#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "core/stopping.h"

namespace dunnock {

/// A new, empty folder that is removed with all that it holds.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(
      const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  void remove() const;

  std::filesystem::path path_;
  std::optional<OnStop> removal_;
};

/// Lets `fill` write into a draft, and then moves its files to `folder`. A new folder appears at
/// once. In an existing one nothing changes until all files are written, and others are left alone.
void write_folder(const std::filesystem::path& folder,
                  const std::function<void(const std::filesystem::path& draft)>& fill);

}  // namespace dunnock
