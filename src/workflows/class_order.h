#pragma once

#include "dunnock/evaluate.h"

namespace dunnock {

/// Fills in better_order and better_accuracy if the predictions follow the labels well, but under
/// another order of the classes. Luck in a small set does not count.
void look_for_better_order(Evaluation& evaluation);

}  // namespace dunnock
