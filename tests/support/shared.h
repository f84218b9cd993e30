#pragma once

#include <gtest/gtest.h>

#include <filesystem>

namespace dunnock::testing {

/// The root of the checkout.
std::filesystem::path source_path();

/// A path in the folder of real models and data that may lie beside the checkout.
std::filesystem::path shared_path(const std::filesystem::path& relative = {});

}  // namespace dunnock::testing

#define SKIP_WITHOUT_SHARED()                                      \
  if (!std::filesystem::exists(::dunnock::testing::shared_path())) \
  GTEST_SKIP() << "needs the models and data in ../shared"
