#include "core/error.h"
#include "mcu/kernels/lowering.h"

namespace dunnock::mcu {
namespace {

[[noreturn]] void refuse_on_device() {
  refuse("firmware has no kernel for it; export the part of the model that is before or after it");
}

}  // namespace

Lowering lower(const Select& /*op*/, const Site& /*site*/) { refuse_on_device(); }
Lowering lower(const Lookup& /*op*/, const Site& /*site*/) { refuse_on_device(); }
Lowering lower(const Scatter& /*op*/, const Site& /*site*/) { refuse_on_device(); }
Lowering lower(const TopIndices& /*op*/, const Site& /*site*/) { refuse_on_device(); }

}  // namespace dunnock::mcu
