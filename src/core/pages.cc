#include "core/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace dunnock {

void prefault(void* memory, size_t bytes) {
  constexpr size_t kWorthACall = 64 << 10;
  if (bytes < kWorthACall) return;
  static const uintptr_t kPageBytes = sysconf(_SC_PAGESIZE);
  const uintptr_t into_page = reinterpret_cast<uintptr_t>(memory) % kPageBytes;
  madvise(static_cast<char*>(memory) - into_page, bytes + into_page, MADV_POPULATE_WRITE);
}

}  // namespace dunnock
