// A generator whose outputs were constant, or that never made some operator, would hide faults.

#include "tests/support/random_cases.h"

#include <set>

#include "graph/reference.h"

namespace dunnock::testing {
namespace {

/// Whether the values are about as varied as their count allows.
bool is_varied(const Tensor& tensor) {
  std::set<double> distinct;
  for (int64_t i = 0; i < tensor.size(); ++i) distinct.insert(tensor.get(i));
  return std::ssize(distinct) >= std::min<int64_t>(tensor.size() / 4, 20);
}

TEST(RandomCases, OperatorsMostlyUseTheirCodes) {
  for (const std::string_view family : kOperatorFamilies) {
    int varied = 0;
    for (uint64_t seed = 0; seed < 30; ++seed) {
      const Case test = random_operator(family, seed, {.max_elements = 1000});
      varied += is_varied(run_reference(test.graph, test.inputs)[0]) ? 1 : 0;
    }
    EXPECT_GE(varied, 15) << family;
  }
}

TEST(RandomCases, NetworksHoldEveryOperatorAndMostlyUseTheirCodes) {
  std::set<size_t> operators;
  int varied = 0;
  for (uint64_t seed = 0; seed < 80; ++seed) {
    const Case test = random_network(seed, {.max_elements = 1000});
    for (const Node& node : test.graph.nodes) operators.insert(node.op.index());
    varied += is_varied(run_reference(test.graph, test.inputs).back()) ? 1 : 0;
  }
  for (const std::string_view family : kSelectionFamilies)
    operators.insert(random_selection(family, 0).graph.nodes.back().op.index());
  operators.insert(random_operator("Recurrent", 0).graph.nodes.back().op.index());
  EXPECT_EQ(operators.size(), std::variant_size_v<Op>);
  EXPECT_GE(varied, 65);
}

}  // namespace
}  // namespace dunnock::testing
