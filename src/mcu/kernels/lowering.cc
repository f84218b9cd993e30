#include "mcu/kernels/lowering.h"

#include <fmt/core.h>

namespace dunnock::mcu {
namespace {

std::string slide_type(const Slide& slide, int64_t input, int64_t output) {
  if (slide == Slide{}) return fmt::format("Slide<{}, {}>", input, output);
  return fmt::format("Slide<{}, {}, {}, {}, {}, {}>", input, output, slide.size, slide.stride,
                     slide.pad_before, slide.dilation);
}

}  // namespace

ValueId Site::operand(size_t index) const {
  const Value value = input(index);
  if (!is_float() || !value.is_constant()) return input_id(index);
  return graph.add_constant(value.name, dequantized(*value.constant, value.encoding));
}

int64_t row_count(const Shape& shape) {
  return shape.size() == 4 ? std::max<int64_t>(1, shape[0] * shape[1]) : 1;
}

int64_t row_length(const Shape& shape) { return element_count(shape) / row_count(shape); }

Lowering fixed_lowering(std::vector<Lowering::Read> reads, bool is_divisible, Price price,
                        std::vector<Kernel> kernels) {
  return {std::move(reads), is_divisible, [price](int64_t) { return price; },
          [kernels = std::move(kernels)](int64_t) { return kernels; }};
}

void use_core(const Core* core, Kernel& kernel) {
  (core == nullptr ? kPortableLoops : core->loops()).name_in(kernel);
}

void describe_window(const ImageShape& input, const ImageShape& output, const Window& window,
                     Kernel& kernel) {
  kernel.types.insert(kernel.types.end(), {{"Y", slide_type(window.y, input.height, output.height)},
                                           {"X", slide_type(window.x, input.width, output.width)}});
  kernel.constants.insert(kernel.constants.end(), {{"kBatch", input.batch},
                                                   {"kInputChannels", input.channels},
                                                   {"kOutputChannels", output.channels}});
}

Lowering::Read read_through(const Window& window, const Site& site) {
  const bool follows_rows = site.input().shape[0] == 1 || window.y == Slide{};
  return {site.input_id(), follows_rows ? std::optional(window.y) : std::nullopt};
}

}  // namespace dunnock::mcu
