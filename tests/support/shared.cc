#include "tests/support/shared.h"

namespace dunnock::testing {

std::filesystem::path source_path() { return DUNNOCK_SOURCE_DIR; }

std::filesystem::path shared_path(const std::filesystem::path& relative) {
  return source_path().parent_path() / "shared" / relative;
}

}  // namespace dunnock::testing
