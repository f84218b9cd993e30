#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string_view>

#include "core/blob.h"

namespace dunnock::data {

/// Collects bytes that may be more than memory holds. All spools together keep 16 MiB in memory,
/// and past that each moves to a temporary file that has no name, and so goes with the process.
class Spool {
 public:
  Spool();

  int64_t size() const { return size_; }
  void append(std::string_view bytes);
  /// All that was appended. Nothing more may be.
  Blob finish();

 private:
  struct Memory;

  void move_to_file();

  int64_t size_ = 0;
  std::shared_ptr<Memory> memory_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

}  // namespace dunnock::data
