// Keeping, widening or replacing a model's last layer, so that it suits the data.
#pragma once

#include "dunnock/train.h"
#include "workflows/train/examples.h"

namespace dunnock {

/// Gives an int8 model the outputs that the data's classes need.
Job fit_classifier(Model& model, const Samples& fit, const TrainOptions& options,
                   TrainReport& report);

/// Gives it as many outputs as there are targets, with codes that span them.
Job fit_regressor(Model& model, const Examples& fit, const Examples& held_out,
                  const TrainOptions& options);

}  // namespace dunnock
