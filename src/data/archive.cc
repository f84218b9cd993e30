#include "data/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <clocale>
#include <vector>

#include "core/error.h"

namespace dunnock::data {
namespace {

using Handle = std::unique_ptr<archive, int (*)(archive*)>;

/// libarchive converts names to and from the thread's locale, and the C locale has only ASCII.
class Utf8Locale {
 public:
  Utf8Locale() {
    static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    previous_ = uselocale(kUtf8);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(previous_); }

 private:
  locale_t previous_;
};

[[noreturn]] void refuse_damaged(archive* reader) {
  const char* reason = archive_error_string(reader);
  refuse("cannot be read as a tar or zip archive: {}",
         reason != nullptr ? reason : "it is damaged");
}

/// Where a relative link at `path` points.
std::string beside(const std::filesystem::path& path, const char* relative) {
  const std::string target = (path.parent_path() / relative).lexically_normal();
  return path.string().starts_with("./") ? "./" + target : target;
}

void spend(int64_t bytes, int64_t& budget) {
  if (bytes < 0 || bytes > budget) {
    refuse("unpacks to more than {} GiB; unpack it to a folder, or store it without compression",
           kMaxUnpackedBytes >> 30);
  }
  budget -= bytes;
}

/// Returns the file at the reader's position. It may take from `budget` for a copy.
Blob read_member(archive* reader, archive_entry* entry, const Blob& whole, int64_t& budget) {
  const int64_t stated_size = archive_entry_size(entry);
  std::string_view view;
  std::string copy;
  const void* block = nullptr;
  size_t size = 0;
  la_int64_t offset = 0;
  for (int status;
       (status = archive_read_data_block(reader, &block, &size, &offset)) != ARCHIVE_EOF;) {
    if (status != ARCHIVE_OK) refuse_damaged(reader);
    const std::string_view part(static_cast<const char*>(block), size);
    const size_t place =
        reinterpret_cast<uintptr_t>(block) - reinterpret_cast<uintptr_t>(whole.bytes.data());
    if (place < whole.bytes.size() && std::ssize(part) == stated_size) {
      view = part;
    } else if (size > 0) {
      const int64_t paid = copy.empty() ? 0 : std::max(stated_size, std::ssize(copy));
      spend(std::max<int64_t>({stated_size, offset + std::ssize(part), paid}) - paid, budget);
      copy.resize(offset);
      copy += part;
    }
  }
  return view.empty() ? Blob::of(std::move(copy)) : Blob{view, whole.owner};
}

}  // namespace

std::map<std::string, Blob> read_archive(const Blob& archive,
                                         const std::function<bool(std::string_view)>& wanted) {
  const Utf8Locale locale;
  const Handle reader(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(reader.get());
  archive_read_support_format_zip_seekable(reader.get());
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_filter_bzip2(reader.get());
  archive_read_support_filter_xz(reader.get());
  archive_read_support_filter_zstd(reader.get());
  if (archive_read_open_memory(reader.get(), archive.bytes.data(), archive.bytes.size()) != 0) {
    refuse_damaged(reader.get());
  }

  std::map<std::string, Blob> files;
  std::vector<std::pair<std::string, std::string>> links;
  int64_t budget = kMaxUnpackedBytes;
  archive_entry* entry = nullptr;
  for (int status; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    if (status < ARCHIVE_WARN || archive_entry_pathname(entry) == nullptr) {
      refuse_damaged(reader.get());
    }
    const std::string path = archive_entry_pathname(entry);
    if (!wanted(path)) continue;
    if (const char* target = archive_entry_hardlink(entry)) {
      links.emplace_back(path, target);
    } else if (const char* relative = archive_entry_symlink(entry)) {
      links.emplace_back(path, beside(path, relative));
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      files[path] = within(path, [&] { return read_member(reader.get(), entry, archive, budget); });
    }
  }
  // libarchive takes a tar that stops between two files for a whole one.
  const bool is_tar =
      (archive_format(reader.get()) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
  if (is_tar &&
      archive_filter_bytes(reader.get(), 0) == archive_read_header_position(reader.get())) {
    refuse("is cut short: the mark that ends a tar archive is missing");
  }
  for (const auto& [path, target] : links) {
    if (!files.contains(target)) refuse("{} is a link to {}, which is not inside", path, target);
    files[path] = files[target];
  }
  return files;
}

std::string write_zip(const std::map<std::string, std::string>& files) {
  const Utf8Locale locale;
  std::string zip;
  const auto append = [](archive*, void* text, const void* block, size_t size) -> la_ssize_t {
    static_cast<std::string*>(text)->append(static_cast<const char*>(block), size);
    return static_cast<la_ssize_t>(size);
  };
  const Handle writer(archive_write_new(), archive_write_free);
  archive_write_set_format_zip(writer.get());
  archive_write_zip_set_compression_store(writer.get());
  archive_write_set_bytes_per_block(writer.get(), 0);
  archive_write_open(writer.get(), &zip, nullptr, append, nullptr);
  for (const auto& [path, bytes] : files) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), path.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), std::ssize(bytes));
    if (archive_write_header(writer.get(), entry.get()) < ARCHIVE_WARN ||
        archive_write_data(writer.get(), bytes.data(), bytes.size()) < 0) {
      refuse("{} cannot be put in a zip archive: {}", path, archive_error_string(writer.get()));
    }
  }
  ensure(archive_write_close(writer.get()) == ARCHIVE_OK, "a zip archive in memory closes");
  return zip;
}

}  // namespace dunnock::data
