#pragma once

#include "cli/report.h"
#include "dunnock/evaluate.h"

namespace dunnock::cli {

/// The whole confusion matrix if it fits a terminal; else the weakest classes, each with what it is
/// most often taken for. The JSON has every cell that is not zero.
void report_confusion(const Evaluation& evaluation, Report& report);

}  // namespace dunnock::cli
