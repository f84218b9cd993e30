// Elementwise operators of two inputs.
#include <algorithm>
#include <array>
#include <optional>

#include "cpu/formulas.h"
#include "cpu/lowering.h"
#include "graph/integer_forms.h"

namespace dunnock::cpu {
namespace {

std::optional<FloatBinary> float_kernel(Binary::Function function) {
  switch (function) {
    case Binary::kAdd:
      return FloatBinary::kAdd;
    case Binary::kDiv:
      return FloatBinary::kDiv;
    case Binary::kMax:
      return FloatBinary::kMax;
    case Binary::kMin:
      return FloatBinary::kMin;
    case Binary::kMul:
      return FloatBinary::kMul;
    case Binary::kPRelu:
      return FloatBinary::kPRelu;
    case Binary::kSub:
      return FloatBinary::kSub;
    default:
      return std::nullopt;
  }
}

using PairKernel = std::function<void(const PairCall&)>;

PairKernel float_pair_kernel(const Planner& planner, const Node& node) {
  const Binary op = *node.as<Binary>();
  const Clamp clamp = node.clamp;
  const Kernels* kernels = &planner.kernels;
  if (const auto function = float_kernel(op.function)) {
    return [=](const PairCall& call) {
      kernels->float_binary(*function, {.min = clamp.min, .max = clamp.max}, call);
    };
  }
  return [=](const PairCall& call) {
    for (int64_t pixel = 0; pixel < call.pixels; ++pixel) {
      const auto* a = reinterpret_cast<const float*>(call.a + pixel * call.a_step);
      const auto* b = reinterpret_cast<const float*>(call.b + pixel * call.b_step);
      float* output = reinterpret_cast<float*>(call.output) + pixel * kernels->lanes;
      for (int i = 0; i < kernels->lanes; ++i)
        output[i] = std::clamp<double>(op.apply(a[i], b[i]).rounded(), clamp.min, clamp.max);
    }
  };
}

PairKernel product_kernel(Planner& planner, const Node& node) {
  const Graph& graph = planner.graph;
  const ByteChannel channel{product_requantization(graph, node)};
  return [kernel = planner.kernels.product, a_zero = zero_byte(graph[node.inputs[0]]),
          b_zero = zero_byte(graph[node.inputs[1]]),
          epilogue = byte_epilogue(planner.kernels, {&channel, 1}, planner.constants())](
             const PairCall& call) { kernel(a_zero, b_zero, epilogue, call); };
}

void replace_from(uint8_t least, const uint8_t* __restrict tested, const uint8_t* __restrict others,
                  uint8_t* __restrict bytes, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const uint8_t other = others[i];
    const uint8_t own = bytes[i];
    bytes[i] = tested[i] >= least ? other : own;
  }
}

/// A product below zero, and from there on the input itself.
PairKernel prelu_kernel(Planner& planner, const Node& node) {
  return [product = product_kernel(planner, node), requantize = element_map(planner, node),
          zero = zero_byte(planner.graph[node.inputs[0]])](const PairCall& call) {
    product(call);
    std::array<std::byte, 2048> positives;
    const int64_t bytes = call.pixels * call.a_step;
    for (int64_t at = 0; at < bytes; at += std::ssize(positives)) {
      const int64_t count = std::min(std::ssize(positives), bytes - at);
      if (requantize) requantize(call.a + at, positives.data(), count);
      const auto* input = reinterpret_cast<const uint8_t*>(call.a + at);
      replace_from(zero, input,
                   requantize ? reinterpret_cast<const uint8_t*>(positives.data()) : input,
                   reinterpret_cast<uint8_t*>(call.output + at), count);
    }
  };
}

PairKernel byte_pair_kernel(Planner& planner, const Node& node) {
  const Graph& graph = planner.graph;
  const Kernels* kernels = &planner.kernels;
  const Binary::Function function = node.as<Binary>()->function;
  if (function == Binary::kMul) return product_kernel(planner, node);
  if (function == Binary::kPRelu && graph[node.inputs[0]].shape == graph[node.output].shape)
    return prelu_kernel(planner, node);
  const std::vector<int8_t> results = pair_table(graph, node);
  if (function == Binary::kAdd || function == Binary::kSub) {
    if (const auto sum = fit_weighted_sum(graph, node, results)) {
      return [=](const PairCall& call) { kernels->weighted_sum(*sum, call); };
    }
  }
  return [table = planner.constants().keep(results), lanes = kernels->lanes](const PairCall& call) {
    for (int64_t pixel = 0; pixel < call.pixels; ++pixel) {
      const auto* a = reinterpret_cast<const uint8_t*>(call.a + pixel * call.a_step);
      const auto* b = reinterpret_cast<const uint8_t*>(call.b + pixel * call.b_step);
      std::byte* output = call.output + pixel * lanes;
      for (int i = 0; i < lanes; ++i)
        output[i] = static_cast<std::byte>(table[a[i] * 256 + b[i]] + 128);
    }
  };
}

/// A tensor with one channel, as one block with that value in all lanes, which stands for all
/// blocks.
Stored spread_over_lanes(Planner& planner, ValueId id, int64_t channels) {
  const Stored source = planner.read(id, Arrangement::kAny, Access::kExact);
  const Value& value = planner.graph[id];
  Stored target =
      planner.create({.shape = {source.pixels, planner.kernels.lanes}, .encoding = value.encoding},
                     Arrangement::kBlocked);
  const auto spread = [=](auto* from, auto* to) {
    for (int64_t pixel = 0; pixel < source.pixels; ++pixel) {
      std::fill_n(to + pixel * target.block_channels, target.block_channels,
                  from[pixel * source.block_channels]);
    }
  };
  const auto run = [=](const Work& work) {
    if (source.element_bytes == 1) return spread(work[source.buffer], work[target.buffer]);
    spread(work.as<float>(source.buffer), work.as<float>(target.buffer));
  };
  planner.add({{"broadcast"}, run}, {source.buffer, target.buffer});
  target.channels = channels;
  target.block_bytes = 0;
  return target;
}

/// Half blocked if the inputs are of one shape, and both that already.
Arrangement shared_arrangement(const Planner& planner, const Node& node) {
  const auto is_half_blocked = [&](ValueId id) {
    const Value& value = planner.graph[id];
    return !value.is_constant() && value.shape == planner.graph[node.output].shape &&
           planner.is_half_blocked(id);
  };
  return is_half_blocked(node.inputs[0]) && is_half_blocked(node.inputs[1])
             ? Arrangement::kHalfBlocked
             : Arrangement::kBlocked;
}

/// An input of a Binary, blocked, with either all of the output's pixels or one.
Stored read_operand(Planner& planner, ValueId id, const Value& output) {
  const Value& value = planner.graph[id];
  const int64_t channels = output.shape.empty() ? 1 : output.shape.back();
  const bool has_one_pixel = value.size() == (value.shape.empty() ? 1 : value.shape.back());
  Value repeated{.shape = has_one_pixel ? Shape{channels} : output.shape,
                 .encoding = output.encoding};
  const Shape from = has_one_pixel ? Shape{value.size()} : value.shape;
  const StridedView view = StridedView::broadcast(from, repeated.shape);
  if (value.is_constant()) {
    repeated.constant = std::make_shared<Tensor>(copy_view(
        output.is_quantized() ? *value.constant : dequantized(*value.constant, value.encoding),
        view));
    return planner.constant(repeated, Arrangement::kBlocked);
  }
  if (value.size() == repeated.size()) return planner.read(id, Arrangement::kBlocked);

  if (!has_one_pixel && value.size() * channels == output.size() && value.shape.back() == 1)
    return spread_over_lanes(planner, id, channels);

  const Stored source = planner.read(id, Arrangement::kPlain, Access::kExact);
  const Stored target = planner.create(repeated, Arrangement::kBlocked);
  Copies copies;
  for (int64_t channel = 0; channel < channels; channel += target.block_channels) {
    StridedView from_block = view;
    from_block.shape.back() = target.block_channels;
    StridedView to_block = StridedView::whole(from_block.shape);
    from_block.shape.back() = to_block.shape.back() =
        std::min(target.block_channels, channels - channel);
    from_block.offset = channel * view.strides.back();
    to_block.offset = target.offset(0, channel) / target.element_bytes;
    copy_views(from_block, to_block, target.element_bytes, copies);
  }
  planner.add_copies("broadcast", std::move(copies), source.buffer, target.buffer);
  return target;
}

}  // namespace

bool lower_binary(Planner& planner, int index) {
  const Graph& graph = planner.graph;
  const Node& node = graph.nodes[index];
  const Value& value = graph[node.output];
  for (const ValueId id : node.inputs) {
    if (value.is_quantized() && (!is_flipped(graph[id]) || graph[id].encoding.is_per_axis()))
      return false;
  }
  const Arrangement arrangement = shared_arrangement(planner, node);
  const auto read = [&](ValueId id) {
    return arrangement == Arrangement::kBlocked ? read_operand(planner, id, value)
                                                : planner.read(id, arrangement);
  };
  const Stored a = read(node.inputs[0]);
  const Stored b = read(node.inputs[1]);
  const Stored output = planner.create(node.output, arrangement);
  const int64_t step = planner.kernels.lanes * output.element_bytes;
  const bool by_pixels = planner.divides_by_pixels(output);
  const int64_t vectors = ceil_div(output.pixels * output.pixel_bytes(), step);
  const auto run = [=, kernel = value.is_quantized()
                                    ? byte_pair_kernel(planner, node)
                                    : float_pair_kernel(planner, node)](const Work& work) {
    if (output.pixels == 1)
      return kernel(
          {work[a.buffer], work[b.buffer], step, step, work[output.buffer], output.blocks()});
    // Kernels write whole groups of vectors.
    const Region part = work.region(output.blocks(), ceil_div(vectors, kPixelGroup), by_pixels);
    const int64_t first = part.first * kPixelGroup;
    const int64_t a_step = a.pixels == 1 ? 0 : step;
    const int64_t b_step = b.pixels == 1 ? 0 : step;
    for (int64_t block = part.first_block; block < part.end_block; ++block) {
      kernel({work[a.buffer] + block * a.block_bytes + first * a_step,
              work[b.buffer] + block * b.block_bytes + first * b_step, a_step, b_step,
              work[output.buffer] + block * output.block_bytes + first * step,
              std::min(vectors, part.end * kPixelGroup) - first});
    }
  };
  planner.add({{"elementwise"},
               run,
               output.pixels > 1 && planner.threads_for(8 * vectors * output.blocks()) > 1},
              {a.buffer, b.buffer, output.buffer});
  planner.complete({index}, output);
  return true;
}

}  // namespace dunnock::cpu
