// The one list of kernels. The build compiles this file once for each instruction set.
#include "cpu/kernels.h"

#include "cpu/simd/backward.h"
#include "cpu/simd/byte_elementwise.h"
#include "cpu/simd/compact.h"
#include "cpu/simd/conv.h"
#include "cpu/simd/depthwise.h"
#include "cpu/simd/float_elementwise.h"
#include "cpu/simd/pick.h"
#include "cpu/simd/pool.h"
#include "cpu/simd/products.h"
#include "cpu/simd/recurrent.h"
#include "cpu/simd/rows.h"
#include "cpu/simd/winograd.h"

namespace dunnock::cpu {

namespace isa = DUNNOCK_ISA;

template <typename Elements>
constexpr ElementKernels kElementKernels = {isa::conv<Elements>,
                                            isa::conv_pixel<Elements>,
                                            isa::depthwise<Elements>,
                                            isa::pool<Elements>,
                                            isa::pick<Elements>,
                                            isa::reduce_rows<Elements>,
                                            isa::winograd_spread<Elements>,
                                            isa::winograd_gather<Elements>};

extern constexpr Kernels DUNNOCK_KERNELS = {
    .lanes = isa::kLanes,
    .panel_blocks = isa::kPanelBlocks,
    .lone_pixel_panel_blocks = isa::kLonePixelPanelBlocks,
    .has_half_blocks = isa::kHasHalfBlocks,
    .depthwise_rows = isa::kDepthwiseRows,
    .byte_offset = isa::kByteOffset,
    .least_winograd_depth = isa::kLeastWinogradDepth,
    .floats = kElementKernels<isa::FloatElements>,
    .bytes = kElementKernels<isa::ByteElements>,
    .float_unary = isa::float_unary,
    .float_binary = isa::float_binary,
    .weighted_sum = isa::weighted_sum,
    .product = isa::product,
    .products = isa::products,
    .float_softmax = isa::float_softmax,
    .byte_softmax = isa::byte_softmax,
    .normalize_rows = isa::normalize_rows,
    .recurrent = isa::recurrent,
    .widen_halves = isa::widen_halves,
    .look_up = isa::look_up,
    .quantize = isa::quantize,
    .dequantize = isa::dequantize,
    .flip_sign = isa::flip_sign,
    .apply_formula = isa::apply_formula,
    .rises_at = isa::rises_at,
    .finish = isa::finish,
    .compact = &isa::kCompactKernels,
    .training = &isa::kTrainingKernels,
};

}  // namespace dunnock::cpu
