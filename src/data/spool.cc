#include "data/spool.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>

#include "core/error.h"

namespace dunnock::data {
namespace {

constexpr int64_t kMostInMemory = 16 << 20;

std::atomic<int64_t> bytes_in_memory = 0;

std::string temporary_folder() {
  const char* chosen = std::getenv("TMPDIR");
  // Unlike /tmp, it is on a disk everywhere.
  return chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
}

[[noreturn]] void refuse_spilling() {
  const std::string reason = std::strerror(errno);
  refuse("is too large for memory, and cannot be unpacked in {}: {}. Set TMPDIR to another folder",
         temporary_folder(), reason);
}

}  // namespace

struct Spool::Memory {
  ~Memory() { bytes_in_memory -= std::ssize(bytes); }

  std::string bytes;
};

Spool::Spool() : memory_(std::make_shared<Memory>()) {}

void Spool::append(std::string_view bytes) {
  if (!file_ && bytes_in_memory + std::ssize(bytes) > kMostInMemory) move_to_file();
  if (!file_) {
    memory_->bytes += bytes;
    bytes_in_memory += std::ssize(bytes);
  } else if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) != 1) {
    refuse_spilling();
  }
  size_ += std::ssize(bytes);
}

void Spool::move_to_file() {
  std::string path = temporary_folder() + "/dunnock-XXXXXX";
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) refuse_spilling();
  unlink(path.c_str());
  file_.reset(fdopen(descriptor, "w+"));
  const std::shared_ptr<Memory> held = std::move(memory_);
  if (std::fwrite(held->bytes.data(), 1, size_, file_.get()) != size_) refuse_spilling();
}

Blob Spool::finish() {
  if (!file_) return {memory_->bytes, memory_};
  if (std::fflush(file_.get()) != 0) refuse_spilling();
  Blob all = Blob::map_descriptor(fileno(file_.get()), size_);
  file_.reset();
  return all;
}

}  // namespace dunnock::data
