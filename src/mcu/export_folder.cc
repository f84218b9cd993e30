#include "mcu/export_folder.h"

#include <map>
#include <sstream>

#include "core/error.h"
#include "core/files.h"
#include "core/folders.h"

namespace dunnock::mcu {
namespace {

namespace fs = std::filesystem;

/// What an export wrote: its name on the first line, and then a checksum and a path on each.
class Record {
 public:
  static constexpr const char* kPath = ".dunnock-export";

  Record(std::string_view name, std::span<const SourceFile> files) : name_(name) {
    for (const SourceFile& file : files) checksums_[file.path] = checksum(file.text);
  }

  explicit Record(const fs::path& folder) {
    if (!fs::exists(folder / kPath)) return;
    std::istringstream words(read_file(folder / kPath));
    words >> name_;
    for (std::string sum, path; words >> sum >> path;) checksums_[path] = sum;
  }

  const std::string& name() const { return name_; }

  bool lists(const std::string& path, std::string_view text) const {
    const auto found = checksums_.find(path);
    return found != checksums_.end() && found->second == checksum(text);
  }

  /// The kernel headers and examples of this record that are unedited, and that `next` does not
  /// have.
  std::vector<fs::path> obsolete_files(const fs::path& folder, const Record& next) const {
    std::vector<fs::path> paths;
    for (const auto& [path, sum] : checksums_) {
      const fs::path parent = fs::path(path).parent_path();
      if ((parent == "src/dunnock" || parent == "examples") && !next.checksums_.contains(path) &&
          fs::is_regular_file(folder / path) && lists(path, read_file(folder / path))) {
        paths.push_back(folder / path);
      }
    }
    return paths;
  }

  std::string text() const {
    std::string text = name_ + "\n";
    for (const auto& [path, sum] : checksums_) text += fmt::format("{} {}\n", sum, path);
    return text;
  }

 private:
  /// FNV-1a. It skips carriage returns, which Git may add.
  static std::string checksum(std::string_view text) {
    uint64_t sum = 0xcbf29ce484222325;
    for (const char letter : text) {
      if (letter != '\r') sum = (sum ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
    }
    return fmt::format("{:016x}", sum);
  }

  std::string name_;
  std::map<std::string, std::string> checksums_;
};

bool is_taken(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

/// Refuses unless each file would be new, stay the same, or replace one that is as it was exported.
void check_replaceable(const fs::path& folder, const Record& record, std::string_view name,
                       std::span<const SourceFile> files) {
  if (!record.name().empty() && record.name() != name) {
    refuse(
        "holds the export '{0}'; give each model a folder of its own, or name this one '{0}' to "
        "replace that",
        record.name());
  }
  std::string in_the_way;
  for (const SourceFile& file : files) {
    fs::path path = folder / file.path;
    while (!is_taken(path)) path = path.parent_path();
    if (path != folder / file.path) {
      if (fs::is_directory(path)) continue;
      refuse("needs a folder at {}", path.string());
    }
    if (fs::is_regular_file(fs::symlink_status(path))) {
      const std::string text = read_file(path);
      if (text == file.text || record.lists(file.path, text)) continue;
    }
    in_the_way += (in_the_way.empty() ? "" : ", ") + file.path;
  }
  if (!in_the_way.empty()) {
    refuse(
        "the export would replace what it did not write, or what was edited since: {}; move "
        "that away, or export to a folder of its own",
        in_the_way);
  }
}

}  // namespace

void write_export_folder(const fs::path& folder, std::string_view name,
                         std::span<const SourceFile> files) {
  if (folder.empty()) refuse("the folder to export to has no name");
  std::vector<SourceFile> with_record(files.begin(), files.end());
  const Record record(name, files);
  with_record.push_back({Record::kPath, record.text()});
  try {
    const fs::path place = fs::absolute(folder);
    if (fs::exists(place) && !fs::is_directory(place))
      refuse("{}: is not a folder", folder.string());
    const Record earlier(place);
    within(folder.string(), [&] { check_replaceable(place, earlier, name, files); });
    write_folder(folder, [&](const fs::path& draft) { write_sources(draft, with_record); });
    for (const fs::path& path : earlier.obsolete_files(place, record)) fs::remove(path);
  } catch (const fs::filesystem_error& error) {
    refuse("{}: cannot be written: {}", folder.string(), error.code().message());
  }
}

}  // namespace dunnock::mcu
