#include "data/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <clocale>
#include <vector>

#include "core/error.h"
#include "data/spool.h"

namespace dunnock::data {
namespace {

using Handle = std::unique_ptr<archive, int (*)(archive*)>;

/// libarchive sees this much at a time, so that it never has all of a large file in memory.
constexpr int64_t kBlockBytes = 1 << 20;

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

const char* reason_of(archive* handle) {
  const char* reason = archive_error_string(handle);
  return reason != nullptr ? reason : "it is damaged";
}

[[noreturn]] void refuse_damaged(archive* reader) {
  refuse("cannot be read as a tar or zip archive: {}", reason_of(reader));
}

/// Where a relative link at `path` points.
std::string beside(const std::filesystem::path& path, const char* relative) {
  const std::string target = (path.parent_path() / relative).lexically_normal();
  return path.string().starts_with("./") ? "./" + target : target;
}

/// Reads the files of one archive. Those that are not stored as they are go to a spool.
class Unpacker {
 public:
  Unpacker(archive* reader, const Blob& whole)
      : reader_(reader),
        whole_(whole),
        limit_(std::max(kUnpackedBytesAllowed, kMostCompression * std::ssize(whole.bytes))) {}

  /// Takes the file at the reader's position.
  void add(const std::string& path, int64_t stated_size) {
    Member member{.start = spool_.size()};
    const void* block = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    for (int status;
         (status = archive_read_data_block(reader_, &block, &size, &offset)) != ARCHIVE_EOF;) {
      if (status != ARCHIVE_OK) refuse_damaged(reader_);
      if (size > 0) extend(member, {static_cast<const char*>(block), size}, offset, stated_size);
      mark_progress();
    }
    members_[path] = member;
  }

  void mark_progress() const {
    const size_t position = archive_filter_bytes(reader_, -1);
    if (position < whole_.bytes.size()) whole_.mark_read(whole_.bytes.substr(position, 1));
  }

  std::map<std::string, Blob> finish() {
    const Blob unpacked = spool_.finish();
    std::map<std::string, Blob> files;
    for (const auto& [path, member] : members_) {
      files[path] = (member.is_in_place ? whole_ : unpacked).part(member.start, member.size);
    }
    return files;
  }

 private:
  struct Member {
    bool is_in_place = false;
    int64_t start = 0;
    int64_t size = 0;
  };

  void extend(Member& member, std::string_view block, int64_t offset, int64_t stated_size) {
    const auto place = static_cast<int64_t>(reinterpret_cast<uintptr_t>(block.data()) -
                                            reinterpret_cast<uintptr_t>(whole_.bytes.data()));
    const bool is_inside = place >= 0 && place < std::ssize(whole_.bytes) && offset == member.size;
    if (is_inside && member.size == 0) member = {true, place};
    if (is_inside && member.is_in_place && place == member.start + member.size) {
      member.size += std::ssize(block);
      return;
    }
    const int64_t start = member.is_in_place ? spool_.size() : member.start;
    if (offset < member.size) refuse("is damaged: its parts overlap");
    if (std::max(stated_size, offset) > limit_ - start - std::ssize(block)) {
      refuse("unpacks to more than {} GiB; unpack it to a folder, or store it without compression",
             limit_ >> 30);
    }
    if (member.is_in_place) spool_.append(whole_.bytes.substr(member.start, member.size));
    // A sparse file leaves out its zeros.
    for (int64_t gap; (gap = start + offset - spool_.size()) > 0;) {
      spool_.append(std::string(std::min(gap, kBlockBytes), '\0'));
    }
    spool_.append(block);
    member = {false, start, spool_.size() - start};
  }

  archive* reader_;
  const Blob& whole_;
  int64_t limit_;
  Spool spool_;
  std::map<std::string, Member> members_;
};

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
  if (archive_read_open_memory2(reader.get(), archive.bytes.data(), archive.bytes.size(),
                                kBlockBytes) != 0) {
    refuse_damaged(reader.get());
  }

  Unpacker unpacker(reader.get(), archive);
  std::vector<std::pair<std::string, std::string>> links;
  archive_entry* entry = nullptr;
  for (int status; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    if (status < ARCHIVE_WARN || archive_entry_pathname(entry) == nullptr) {
      refuse_damaged(reader.get());
    }
    const std::string path = archive_entry_pathname(entry);
    unpacker.mark_progress();
    if (!wanted(path)) continue;
    if (const char* target = archive_entry_hardlink(entry)) {
      links.emplace_back(path, target);
    } else if (const char* relative = archive_entry_symlink(entry)) {
      links.emplace_back(path, beside(path, relative));
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      within(path, [&] { unpacker.add(path, archive_entry_size(entry)); });
    }
  }
  // libarchive takes a tar that stops between two files for a whole one.
  const bool is_tar =
      (archive_format(reader.get()) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
  if (is_tar &&
      archive_filter_bytes(reader.get(), 0) == archive_read_header_position(reader.get())) {
    refuse("is cut short: the mark that ends a tar archive is missing");
  }
  std::map<std::string, Blob> files = unpacker.finish();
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
  // After a failure, freeing alone would leave the writer open.
  const Handle writer(archive_write_new(), [](archive* handle) {
    archive_write_close(handle);
    return archive_write_free(handle);
  });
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
      refuse("{} cannot be put in a zip archive: {}", path, reason_of(writer.get()));
    }
  }
  ensure(archive_write_close(writer.get()) == ARCHIVE_OK, "a zip archive in memory closes");
  return zip;
}

}  // namespace dunnock::data
