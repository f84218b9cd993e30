#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <random>
#include <string>

#include "core/files.h"
#include "dunnock/data.h"
#include "dunnock/error.h"

namespace dunnock::testing {

/// A folder that lasts as long as this does.
class Scratch {
 public:
  Scratch() { std::filesystem::create_directories(path_); }
  Scratch(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(const std::string& name, std::string_view bytes) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    write_file(path_ / name, bytes);
    return path_ / name;
  }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() /
                                ("dunnock-" + std::to_string(std::random_device()()));
};

inline std::vector<TensorInfo> float_input(Shape shape) {
  return {{"in", DType::kFloat32, std::move(shape)}};
}

inline std::vector<float> values_in(const Samples& samples) {
  std::vector<float> all;
  for (int64_t i = 0; i < samples.size(); ++i) {
    const Tensor input = samples.read(i)[0];
    all.insert(all.end(), input.values<float>().begin(), input.values<float>().end());
  }
  return all;
}

template <typename Work>
void expect_refusal(std::string_view words, Work&& work) {
  try {
    work();
    ADD_FAILURE() << "expected a refusal with: " << words;
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find(words), std::string::npos) << error.what();
  }
}

}  // namespace dunnock::testing
