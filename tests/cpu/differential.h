// The one harness through which every kernel of the host engine is tested.
#pragma once

#include "tests/support/random_cases.h"

namespace dunnock::testing {

/// Runs a case on every instruction set of this machine, and compares what each step wrote, and
/// then the outputs, with the reference. A failure names the kernel and prints the graph.
::testing::AssertionResult engine_agrees(const Case& test, int threads = 1);

}  // namespace dunnock::testing
