#pragma once

#include "cpu/planner.h"

namespace dunnock::cpu {

/// Any node whose inputs the planner has, by the best means that there is for it.
void lower_node(Planner& planner, int index);

}  // namespace dunnock::cpu
