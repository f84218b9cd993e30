#include "tests/fuzz/harness.h"

#include <fstream>
#include <set>

#include "core/error.h"
#include "core/files.h"
#include "core/folders.h"
#include "firmware/checkpoint.h"
#include "tests/support/shared.h"
#include "workflows/model_state.h"
#include "workflows/verify/inputs.h"

namespace dunnock::fuzz {

bool accepts(const Harness& harness, std::string_view bytes) {
  try {
    harness.feed(bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Files kept_files(std::string_view folder, std::string_view name) {
  std::error_code none_kept;
  const std::set<std::filesystem::path> paths(
      std::filesystem::directory_iterator(testing::source_path() / "tests/fuzz" / folder / name,
                                          none_kept),
      {});
  Files files;
  for (const std::filesystem::path& path : paths) files.push_back(read_file(path));
  return files;
}

std::filesystem::path as_file(const std::string& name, std::string_view bytes) {
  static const TemporaryFolder folder;
  std::filesystem::path path = folder.path() / name;
  // A file system may flush a file that is emptied and written again.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

Random random_from(std::string_view bytes) {
  return Random(
      firmware::continue_crc(0, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()));
}

std::vector<Tensor> some_inputs(const Model& model, Random& random) {
  return generate_inputs(model.state().graph(), static_cast<Pattern>(random.integer(0, 2)), random);
}

}  // namespace dunnock::fuzz
