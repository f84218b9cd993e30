// All of dunnock's C++ interface.
#pragma once

#include "dunnock/bench.h"
#include "dunnock/data.h"
#include "dunnock/error.h"
#include "dunnock/evaluate.h"
#include "dunnock/firmware.h"
#include "dunnock/inspect.h"
#include "dunnock/model.h"
#include "dunnock/profile.h"
#include "dunnock/quantize.h"
#include "dunnock/stream.h"
#include "dunnock/train.h"
#include "dunnock/trainable.h"
#include "dunnock/verify.h"
