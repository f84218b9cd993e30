#include "mcu/kernels/walk.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace dunnock::mcu {
namespace {

struct Loop {
  int64_t size;
  std::array<int64_t, 3> strides;
  bool is_picked;
};

/// Outermost first, with neighbours joined where they are one run in all three tensors.
std::vector<Loop> loops_of(const Walk& walk) {
  std::vector<Loop> loops;
  for (int axis = 0; axis < std::ssize(walk.output.shape); ++axis) {
    Loop loop{
        walk.output.shape[axis],
        {walk.output.strides[axis], walk.left.view.strides[axis], walk.right.view.strides[axis]},
        axis == walk.picked_axis};
    if (loop.size == 1 && !loop.is_picked) continue;
    const auto continues = [&](int64_t inner, int64_t outer) { return outer == inner * loop.size; };
    if (!loops.empty() && !loop.is_picked && !loops.back().is_picked &&
        std::ranges::equal(loop.strides, loops.back().strides, continues)) {
      loop.size *= loops.back().size;
      loops.pop_back();
    }
    loops.push_back(loop);
  }
  return loops;
}

std::string nested(std::vector<Loop> loops, const std::string& end) {
  // The order is free, and a short innermost loop would spend its time beginning and ending.
  constexpr int64_t kShortLoop = 8;
  if (!loops.empty() && loops.back().size < kShortLoop) {
    std::swap(loops.back(), *std::ranges::max_element(loops, {}, &Loop::size));
  }
  std::string type;
  for (const auto& [size, strides, is_picked] : loops) {
    type += is_picked
                ? fmt::format("PickedAxis<Self, {}, {}, {}, ", size, strides[0], strides[1])
                : fmt::format("Axis<{}, {}, {}, {}, ", size, strides[0], strides[1], strides[2]);
  }
  return type + end + std::string(loops.size(), '>');
}

/// Leaves the innermost loop to the core, if all that it does is to copy or fill a run of codes.
void copy_in_runs(const Site& site, Walk& walk, std::vector<Loop>& loops) {
  if (!walk.only_copies || loops.empty() || site.output().encoding.dtype != DType::kInt8) return;
  const auto& [size, strides, is_picked] = loops.back();
  if (is_picked || size < 4 || strides[0] != 1 || (strides[1] != 0 && strides[1] != 1)) return;
  walk.end = fmt::format("{}<Self, {}>", strides[1] == 0 ? "Filled" : "Copied", size);
  walk.instructions = 1;
  walk.kernel.code_bytes += 200;
  use_core(site.core, walk.kernel);
  loops.pop_back();
}

/// Whether axis 1 of a view goes through the rows of the image that it looks into.
bool follows_rows(const StridedView& view, const Shape& image) {
  return image.size() == 4 && view.shape.size() == 4 && image[0] == 1 && view.shape[0] == 1 &&
         view.shape[1] == image[1] && view.strides[1] == row_length(image) &&
         view.offset < row_length(image);
}

}  // namespace

Walk mapping(const StridedView& output, const Walked& input) {
  return {output, input, input, "Mapped<Self>"};
}

std::string loops_type(const Walk& walk) { return nested(loops_of(walk), walk.end); }

Lowering lower_walks(const Site& site, std::vector<Walk> walks) {
  std::erase_if(walks, [](const Walk& walk) { return element_count(walk.output.shape) == 0; });
  const Shape shape = site.output().shape;
  const bool by_rows = std::ranges::all_of(walks, [&](const Walk& walk) {
    return follows_rows(walk.output, shape) && walk.picked_axis != 0 && walk.picked_axis != 1;
  });
  std::vector<Lowering::Read> reads;
  std::vector<Kernel> kernels;
  Price price;
  for (Walk& walk : walks) {
    Kernel& kernel = walk.kernel;
    const int64_t ends = element_count(walk.output.shape);
    kernel.tensors.push_back({"Output", site.node.output, walk.output.offset});
    for (const auto& [name, input] : {std::pair("Left", &walk.left), {"Right", &walk.right}}) {
      const bool is_row_by_row =
          by_rows && follows_rows(input->view, site.graph[input->value].shape);
      reads.push_back({input->value, is_row_by_row ? std::optional(Slide{}) : std::nullopt});
      kernel.tensors.push_back(
          {name, input->value, input->view.offset, by_rows ? input->view.strides[1] : 0});
    }
    if (by_rows) walk.output.shape[1] = 1;
    std::vector<Loop> loops = loops_of(walk);
    copy_in_runs(site, walk, loops);
    price.instructions += walk.instructions * ends;
    kernel.function = "walk";
    kernel.headers.emplace_back("walk.h");
    kernel.types.emplace_back("Loops", nested(loops, walk.end));
    kernel.code_bytes += 200 + 100 * std::ssize(loops);
    kernel.extra_stack_bytes += 16 * std::max<int64_t>(0, std::ssize(loops) - 3);
    kernels.push_back(std::move(kernel));
  }
  return fixed_lowering(std::move(reads), by_rows, price, std::move(kernels));
}

}  // namespace dunnock::mcu
