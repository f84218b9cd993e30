#include "tests/support/random_cases.h"

#include <cstdlib>

#include "graph/compare.h"

namespace dunnock::testing {

uint64_t seed_count(uint64_t usual) {
  const char* effort = std::getenv("DUNNOCK_TEST_EFFORT");
  return effort == nullptr ? usual : static_cast<uint64_t>(usual * std::stod(effort));
}

::testing::AssertionResult agree(const Tensor& expected, const Tensor& actual) {
  if (expected.dtype() != actual.dtype() || expected.shape() != actual.shape()) {
    return ::testing::AssertionFailure()
           << "expected " << name_of(expected.dtype()) << to_string(expected.shape()) << ", got "
           << name_of(actual.dtype()) << to_string(actual.shape());
  }
  // Generated values are of the order of 1.
  const Difference difference = compare(expected, actual, 1);
  if (difference.count == 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << difference.count << " of " << expected.size() << " elements differ, first at "
         << to_string(coordinates_of(difference.first, expected.shape())) << ": expected "
         << expected.get(difference.first) << ", got " << actual.get(difference.first);
}

::testing::AssertionResult agree(const std::vector<Tensor>& expected,
                                 const std::vector<Tensor>& actual) {
  if (expected.size() != actual.size()) {
    return ::testing::AssertionFailure()
           << "expected " << expected.size() << " tensors, got " << actual.size();
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    if (auto result = agree(expected[i], actual[i]); !result) return result << " in tensor " << i;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace dunnock::testing
