#include "core/error.h"
#include "mcu/kernels/lowering.h"

namespace dunnock::mcu {

Lowering lower(const Recurrent& /*op*/, const Site& /*site*/) {
  refuse("firmware has no kernel for it");
}

}  // namespace dunnock::mcu
