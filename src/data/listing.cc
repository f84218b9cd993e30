#include "data/listing.h"

#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "data/archive.h"

namespace dunnock::data {
namespace {

namespace fs = std::filesystem;

/// A file, and the folders that lead to it from the top of the set.
struct Entry {
  File file;
  std::vector<std::string> folders;
};

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, lower_case(word)) != words.end();
}

std::optional<FileKind> kind_by_extension(const fs::path& path) {
  const std::string extension = path.extension();
  // The last five cannot be decoded. They count, so that they are refused and not passed over.
  if (is_among(extension, {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".pgm", ".ppm",
                           ".pnm", ".webp", ".tif", ".tiff", ".heic", ".avif"})) {
    return FileKind::kImage;
  }
  if (is_among(extension, {".npy"})) return FileKind::kNpy;
  if (is_among(extension, {".npz"})) return FileKind::kNpz;
  if (is_among(extension, {".bin", ".raw"})) return FileKind::kRaw;
  if (is_among(extension, {".csv", ".tsv"})) return FileKind::kCsv;
  if (is_among(extension, {".wav", ".wave"})) return FileKind::kWav;
  return std::nullopt;
}

bool is_hidden(std::string_view name) {
  return (name.starts_with('.') && name != "." && name != "..") || name == "__MACOSX";
}

/// The entry for a path inside the set, unless it is not a sample's.
std::optional<Entry> entry_for(const fs::path& top, std::string inner) {
  std::ranges::replace(inner, '\\', '/');
  const std::optional<FileKind> kind = kind_by_extension(inner);
  const std::vector<std::string_view> parts = split_at(inner, '/');
  if (!kind || std::ranges::any_of(parts, is_hidden)) return std::nullopt;
  Entry entry{{.name = top / fs::path(inner).lexically_normal().relative_path(), .kind = *kind}};
  for (size_t i = 0; i + 1 < parts.size(); ++i) {
    if (!parts[i].empty() && parts[i] != ".") entry.folders.emplace_back(parts[i]);
  }
  return entry;
}

void walk(const fs::path& folder, std::vector<std::string>& folders, std::set<fs::path>& above,
          std::vector<Entry>& entries) {
  const fs::path real = fs::canonical(folder);
  if (!above.insert(real).second) return;  // A link that leads back up.
  for (const fs::directory_entry& child : fs::directory_iterator(folder)) {
    const std::string name = child.path().filename();
    if (is_hidden(name)) continue;
    if (child.is_directory()) {
      folders.push_back(name);
      walk(child, folders, above, entries);
      folders.pop_back();
    } else if (const std::optional<FileKind> kind = kind_by_extension(name)) {
      entries.push_back({{.name = child.path(), .kind = *kind}, folders});
    }
  }
  above.erase(real);
}

std::vector<Entry> entries_of_folder(const fs::path& path) {
  std::vector<Entry> entries;
  std::vector<std::string> folders;
  std::set<fs::path> above;
  try {
    walk(path, folders, above, entries);
  } catch (const fs::filesystem_error& error) {
    refuse("{} cannot be read: {}", error.path1().string(), error.code().message());
  }
  return entries;
}

std::vector<Entry> entries_of_archive(const fs::path& path) {
  const auto is_sample = [&](std::string_view inner) {
    return entry_for(path, std::string(inner)).has_value();
  };
  std::vector<Entry> entries;
  for (auto& [inner, blob] : read_archive(Blob::map(path), is_sample)) {
    entries.push_back(*entry_for(path, inner));
    entries.back().file.contents = std::move(blob);
  }
  return entries;
}

std::vector<Entry> entries_of(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) refuse("cannot be read: {}", error.message());
  std::vector<Entry> entries;
  if (fs::is_directory(status)) {
    entries = entries_of_folder(path);
  } else if (const std::optional<FileKind> kind = kind_by_extension(path)) {
    return {{{.name = path, .kind = *kind}}};
  } else if (is_among(path.extension().string(), {".txt", ".data"})) {
    return {{{.name = path, .kind = FileKind::kCsv}}};
  } else if (is_among(path.extension().string(),
                      {".tar", ".zip", ".tgz", ".gz", ".bz2", ".xz", ".zst"})) {
    entries = entries_of_archive(path);
  } else {
    refuse(
        "by its name it is not an image, .npy, .npz, .bin, .csv, .wav, .tar, .tar.gz or .zip file");
  }
  if (entries.empty()) refuse("holds no images, .npy, .npz, .bin, .csv or .wav files");
  std::ranges::sort(
      entries, {}, [](const Entry& entry) -> auto& { return entry.file.name; });
  return entries;
}

template <typename Predicate>
void leave_out(std::vector<Entry>& entries, std::vector<std::string>& notes, std::string_view why,
               Predicate&& is_left_out) {
  const auto first = std::ranges::find_if(entries, is_left_out);
  if (first == entries.end()) return;
  const std::string name = first->file.name;
  const size_t others = std::erase_if(entries, is_left_out) - 1;
  const std::string more = others == 0 ? "" : " and " + counted(others, "other file");
  notes.push_back(fmt::format("left out {}{}: {}", name, more, why));
}

/// A few tables among images or arrays describe them, and a few images among tables are plots.
/// Sound may lie beside the features that were made of it.
void leave_out_descriptions(std::vector<Entry>& entries, std::vector<std::string>& notes) {
  for (const FileKind kind : {FileKind::kCsv, FileKind::kWav}) {
    const auto is_such = [&](const Entry& entry) { return entry.file.kind == kind; };
    const bool are_most = 2 * std::ranges::count_if(entries, is_such) > std::ssize(entries);
    leave_out(entries, notes, "not of the same kind as the samples",
              [&](const Entry& entry) { return is_such(entry) != are_most; });
  }
}

bool is_train(std::string_view name) { return is_among(name, {"train", "training"}); }
bool is_test(std::string_view name) { return is_among(name, {"test", "testing"}); }
bool is_validation(std::string_view name) { return is_among(name, {"val", "valid", "validation"}); }
bool is_split(std::string_view name) {
  return is_train(name) || is_test(name) || is_validation(name);
}

/// "train" alone among other names is a class, beside "bus" and "car".
bool are_splits(const std::set<std::string>& names) {
  const auto scores = [](std::string_view name) { return is_test(name) || is_validation(name); };
  return std::ranges::all_of(names, is_split) ||
         (std::ranges::any_of(names, is_train) && std::ranges::any_of(names, scores));
}

/// Validation stands in for a test split that is missing.
template <typename NameOf>
void assign_splits(std::vector<Entry>& entries, std::vector<std::string>& notes, NameOf&& name_of) {
  const bool has_test =
      std::ranges::any_of(entries, [&](const Entry& entry) { return is_test(name_of(entry)); });
  for (Entry& entry : entries) {
    const std::string name = name_of(entry);
    const bool scores = has_test ? is_test(name) : is_validation(name);
    entry.file.part = is_train(name) ? Part::kTrain : scores ? Part::kTest : Part::kUnsplit;
  }
  leave_out(entries, notes, "in neither the train nor the test split",
            [](const Entry& entry) { return entry.file.part == Part::kUnsplit; });
}

/// Goes down through folders that only wrap the set, and through its splits, to its classes.
void assign_labels(std::vector<Entry>& entries, std::vector<std::string>& notes) {
  for (size_t depth = 0;; ++depth) {
    const auto is_loose = [&](const Entry& entry) { return entry.folders.size() <= depth; };
    const auto folder_of = [&](const Entry& entry) { return entry.folders[depth]; };
    std::set<std::string> names;
    bool goes_deeper = false;
    for (const Entry& entry : entries) {
      if (!is_loose(entry)) names.insert(folder_of(entry));
      goes_deeper |= entry.folders.size() > depth + 1;
    }
    const bool is_mostly_loose = 2 * std::ranges::count_if(entries, is_loose) > std::ssize(entries);
    if (names.size() < 2 && is_mostly_loose) return;
    leave_out(entries, notes, "outside the class folders", is_loose);

    const bool is_below_split = entries.front().file.part != Part::kUnsplit;
    if (are_splits(names) && (!is_below_split || names.size() > 1)) {
      assign_splits(entries, notes, folder_of);
    } else if (names.size() > 1 || (is_below_split && !goes_deeper)) {
      for (Entry& entry : entries) entry.file.label = folder_of(entry);
      return;
    }
  }
}

/// For a set such as train.csv and test.csv.
void split_by_file_name(std::vector<Entry>& entries, std::vector<std::string>& notes) {
  const auto stem_of = [](const Entry& entry) { return fs::path(entry.file.name).stem().string(); };
  const auto is_named_so = [&](const Entry& entry) {
    return entry.file.part == Part::kUnsplit && entry.file.label.empty() &&
           is_split(stem_of(entry));
  };
  if (std::ranges::all_of(entries, is_named_so)) assign_splits(entries, notes, stem_of);
}

Listing list(const fs::path& path, bool wants_labels) {
  Listing listing;
  std::vector<Entry> entries = within(path.string(), [&] { return entries_of(path); });
  leave_out_descriptions(entries, listing.notes);
  if (wants_labels) {
    assign_labels(entries, listing.notes);
    split_by_file_name(entries, listing.notes);
    const auto is_for_training = [](const Entry& entry) { return entry.file.part == Part::kTrain; };
    if (std::ranges::all_of(entries, is_for_training)) {
      listing.notes.push_back(path.string() + " has a train split but no test split");
    }
  }
  for (Entry& entry : entries) listing.files.push_back(std::move(entry.file));
  return listing;
}

}  // namespace

Listing list_labelled(const fs::path& path) { return list(path, true); }
Listing list_unlabelled(const fs::path& path) { return list(path, false); }

}  // namespace dunnock::data
