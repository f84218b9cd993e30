#include <utility>

#include "core/error.h"
#include "mcu/kernels/finish.h"
#include "mcu/kernels/walk.h"

namespace dunnock::mcu {
namespace {

[[noreturn]] void refuse_on_device() {
  refuse("firmware has no kernel for it; export the part of the model that is before or after it");
}

}  // namespace

Lowering lower(const Select& /*op*/, const Site& /*site*/) { refuse_on_device(); }
Lowering lower(const Lookup& /*op*/, const Site& /*site*/) { refuse_on_device(); }
Lowering lower(const Scatter& /*op*/, const Site& /*site*/) { refuse_on_device(); }

Lowering lower(const TopIndices& op, const Site& site) {
  if (op.count != 1) refuse_on_device();
  StridedView firsts = StridedView::whole(site.input().shape);
  const int64_t count = std::exchange(firsts.shape[op.axis], 1);
  Walk walk = mapping(StridedView::whole(firsts.shape), {site.input_id(), firsts});
  walk.end = "ArgExtreme<Self>";
  walk.instructions = (site.input().is_quantized() ? 10 : 40) * count;
  walk.kernel.headers.emplace_back("arg_extreme.h");
  walk.kernel.constants = {{"kCount", count},
                           {"kStride", firsts.strides[op.axis]},
                           {"kTakesLargest", op.takes_largest ? 1 : 0}};
  walk.kernel.code_bytes = 80;
  if (!site.input().is_quantized()) finish_floats(site, "", walk.kernel);
  return lower_walks(site, {walk});
}

}  // namespace dunnock::mcu
