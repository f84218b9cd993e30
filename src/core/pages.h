#pragma once

#include <cstddef>

namespace dunnock {

/// For memory that is about to be written. The system maps a large block faster in one call than a
/// page at a time.
void prefault(void* memory, size_t bytes);

}  // namespace dunnock
