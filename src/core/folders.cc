#include "core/folders.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <set>
#include <string>

#include "core/error.h"

namespace dunnock {
namespace {

namespace fs = std::filesystem;

/// Backwards, so that a hidden record of the other files comes after them.
void move_files(const fs::path& draft, const fs::path& folder) {
  std::set<fs::path, std::greater<>> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(draft)) {
    if (!entry.is_directory()) files.insert(entry.path().lexically_relative(draft));
  }
  for (const fs::path& file : files) {
    if (fs::is_directory(folder / file)) refuse("{}: is a folder", (folder / file).string());
  }
  for (const fs::path& file : files) fs::create_directories((folder / file).parent_path());
  for (const fs::path& file : files) fs::rename(draft / file, folder / file);
}

void fill_and_move(const fs::path& folder, const std::function<void(const fs::path&)>& fill) {
  // The draft lies on the same file system, and folders above a new one are part of it.
  fs::path existing = folder;
  while (!fs::exists(fs::symlink_status(existing))) existing = existing.parent_path();
  if (!fs::is_directory(existing)) refuse("{}: is not a folder", existing.string());
  const TemporaryFolder draft(existing);
  const fs::path missing = folder.lexically_relative(existing);
  fs::create_directories(draft.path() / missing);
  fill((draft.path() / missing).lexically_normal());

  const auto delay = delay_stop();
  if (existing == folder) return move_files(draft.path(), folder);
  fs::rename(draft.path() / *missing.begin(), existing / *missing.begin());
}

}  // namespace

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  const auto delay = delay_stop();
  std::string name = fs::absolute(parent / ".dunnock-XXXXXX");
  if (mkdtemp(name.data()) == nullptr) {
    refuse("{}: cannot be written: {}", parent.string(), std::strerror(errno));
  }
  path_ = name;
  removal_.emplace([this] { remove(); });
}

TemporaryFolder::~TemporaryFolder() {
  const auto delay = delay_stop();
  remove();
}

void TemporaryFolder::remove() const {
  // After a signal, another thread or a tool may still be adding files.
  std::error_code error;
  for (int tries = 0; tries == 0 || (error && tries < 10); ++tries) fs::remove_all(path_, error);
}

void write_folder(const fs::path& folder, const std::function<void(const fs::path&)>& fill) {
  if (folder.empty()) refuse("the folder to write to has no name");
  try {
    const fs::path place = fs::weakly_canonical(fs::absolute(folder));
    fill_and_move(place.has_filename() ? place : place.parent_path(), fill);
  } catch (const fs::filesystem_error& error) {
    refuse("{}: cannot be written: {}", folder.string(), error.code().message());
  }
}

}  // namespace dunnock
