// Identity, Unary and Binary.
#include <algorithm>
#include <optional>

#include "cpu/formulas.h"
#include "cpu/lowering.h"
#include "graph/integer_forms.h"

namespace dunnock::cpu {
namespace {

bool is_bytes(const Value& value) {
  return value.is_quantized() && size_of(value.encoding.dtype) == 1;
}
bool is_floats(const Value& value) { return value.encoding == Encoding{}; }

/// Adds map(input, output, count) over all of a tensor's memory, whatever its arrangement.
template <typename Element, typename Map>
Stored add_map(Planner& planner, const char* kernel, const Stored& input, Map map) {
  Stored output = input;
  output.buffer = planner.scratch(input.bytes());
  const int64_t count =
      input.offset(input.pixels - 1, input.channels - 1) / input.element_bytes + 1;
  const auto run = [=](const Work& work) {
    map(work.as<Element>(input.buffer), work.as<Element>(output.buffer), count);
  };
  planner.add({{kernel}, run}, {input.buffer, output.buffer});
  return output;
}

Stored add_table(Planner& planner, const Node& node, size_t input, const Stored& stored) {
  const CodeTable codes = code_table(planner.graph, node, input);
  std::vector<uint8_t> bytes(codes.size());
  bool changes = false;
  for (size_t i = 0; i < codes.size(); ++i) {
    bytes[i] = byte_of(codes[i], planner.graph[node.output].encoding);
    changes |= bytes[i] != i;
  }
  if (!changes) return stored;
  return add_map<uint8_t>(
      planner, "table", stored,
      [table = planner.constants().keep(bytes), kernel = planner.kernels.look_up](
          const uint8_t* from, uint8_t* to, int64_t count) { kernel(table, from, to, count); });
}

Stored add_float_unary(Planner& planner, FloatUnary function, const FloatOptions& options,
                       const Stored& stored) {
  return add_map<float>(
      planner, "elementwise", stored,
      [=, kernel = planner.kernels.float_unary](const float* from, float* to, int64_t count) {
        kernel(function, options, from, to, count);
      });
}

/// Completes a node whose result may be its input as it is.
bool complete_map(Planner& planner, int index, const Stored& input, const Stored& output) {
  if (output.buffer == input.buffer) planner.add({{"view"}}, {input.buffer});
  planner.complete({index}, output);
  return true;
}

bool lower_conversion(Planner& planner, int index, const Value& codes) {
  const Node& node = planner.graph.nodes[index];
  const bool quantizes = planner.graph[node.output].is_quantized();
  const BufferId input = planner.read(node.inputs[0], Arrangement::kPlain, Access::kExact).buffer;
  const Stored output =
      planner.create(node.output, Arrangement::kPlain,
                     node.clamp.is_open() ? Access::kExact : Access::kWithMargins);
  const auto run = [=, kernels = &planner.kernels, count = codes.size(),
                    scale = codes.encoding.scale(), zero = zero_byte(codes)](const Work& work) {
    if (quantizes)
      return kernels->quantize(work.as<float>(input), work.as<uint8_t>(output.buffer), count, scale,
                               zero);
    kernels->dequantize(work.as<uint8_t>(input), work.as<float>(output.buffer), count, scale, zero);
  };
  planner.add({{quantizes ? "quantize" : "dequantize"}, run}, {input, output.buffer});
  if (node.clamp.is_open() || !quantizes) {
    planner.complete({index}, quantizes ? output : requantized(planner, node, 0, output));
    return true;
  }
  const CodeRange range = codes.encoding.codes(node.clamp);
  const int32_t lowest = byte_of(range.lowest, codes.encoding);
  const int32_t highest = byte_of(range.highest, codes.encoding);
  planner.complete({index}, add_map<uint8_t>(planner, "clamp", output,
                                             [=](const uint8_t* from, uint8_t* to, int64_t count) {
                                               for (int64_t i = 0; i < count; ++i)
                                                 to[i] =
                                                     std::clamp<int32_t>(from[i], lowest, highest);
                                             }));
  return true;
}

std::optional<FloatUnary> float_kernel(Unary::Function function) {
  switch (function) {
    case Unary::kExp:
      return FloatUnary::kExp;
    case Unary::kHardSigmoid:
      return FloatUnary::kHardSigmoid;
    case Unary::kHardSwish:
      return FloatUnary::kHardSwish;
    case Unary::kLeakyRelu:
      return FloatUnary::kLeakyRelu;
    case Unary::kSigmoid:
      return FloatUnary::kSigmoid;
    case Unary::kSilu:
      return FloatUnary::kSilu;
    case Unary::kTanh:
      return FloatUnary::kTanh;
    default:
      return std::nullopt;
  }
}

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

PairKernel byte_pair_kernel(Planner& planner, const Node& node) {
  const Graph& graph = planner.graph;
  const Kernels* kernels = &planner.kernels;
  const Binary::Function function = node.as<Binary>()->function;
  if (function == Binary::kMul) {
    const ByteChannel channel{product_requantization(graph, node)};
    return [=, a_zero = zero_byte(graph[node.inputs[0]]), b_zero = zero_byte(graph[node.inputs[1]]),
            epilogue = byte_epilogue(*kernels, {&channel, 1}, planner.constants())](
               const PairCall& call) { kernels->product(a_zero, b_zero, epilogue, call); };
  }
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

Stored requantized(Planner& planner, const Node& node, size_t input, const Stored& stored) {
  if (planner.graph[node.output].is_quantized()) return add_table(planner, node, input, stored);
  if (node.clamp.is_open()) return stored;
  return add_float_unary(planner, FloatUnary::kIdentity,
                         {.min = node.clamp.min, .max = node.clamp.max}, stored);
}

bool lower_identity(Planner& planner, int index) {
  const Node& node = planner.graph.nodes[index];
  const Value& from = planner.graph[node.inputs[0]];
  const Value& to = planner.graph[node.output];
  if (is_floats(from) && is_bytes(to)) return lower_conversion(planner, index, to);
  if (is_bytes(from) && is_floats(to)) return lower_conversion(planner, index, from);
  if (!(is_floats(from) && is_floats(to)) && !(is_bytes(from) && is_bytes(to))) return false;
  const Stored input = planner.read(node.inputs[0], Arrangement::kAny);
  return complete_map(planner, index, input, requantized(planner, node, 0, input));
}

bool lower_unary(Planner& planner, int index) {
  const Node& node = planner.graph.nodes[index];
  const Unary op = *node.as<Unary>();
  const Clamp clamp = node.clamp;
  const Stored input = planner.read(node.inputs[0], Arrangement::kAny);
  if (planner.graph[node.output].is_quantized())
    return complete_map(planner, index, input, add_table(planner, node, 0, input));
  if (const auto function = float_kernel(op.function)) {
    return complete_map(
        planner, index, input,
        add_float_unary(planner, *function, {op.alpha, op.beta, clamp.min, clamp.max}, input));
  }
  return complete_map(planner, index, input,
                      add_map<float>(planner, "elementwise", input,
                                     [=](const float* from, float* to, int64_t count) {
                                       for (int64_t i = 0; i < count; ++i)
                                         to[i] = std::clamp<double>(op.apply(from[i]).rounded(),
                                                                    clamp.min, clamp.max);
                                     }));
}

bool lower_binary(Planner& planner, int index) {
  const Graph& graph = planner.graph;
  const Node& node = graph.nodes[index];
  const Value& value = graph[node.output];
  for (const ValueId id : node.inputs) {
    if (value.is_quantized() && (!is_flipped(graph[id]) || graph[id].encoding.is_per_axis()))
      return false;
  }
  const Stored a = read_operand(planner, node.inputs[0], value);
  const Stored b = read_operand(planner, node.inputs[1], value);
  const Stored output = planner.create(node.output, Arrangement::kBlocked);
  const auto run = [=, kernel = value.is_quantized()
                                    ? byte_pair_kernel(planner, node)
                                    : float_pair_kernel(planner, node)](const Work& work) {
    const int64_t step = output.pixel_bytes();
    if (output.pixels == 1)
      return kernel(
          {work[a.buffer], work[b.buffer], step, step, work[output.buffer], output.blocks()});
    for (int64_t block = 0; block < output.blocks(); ++block) {
      kernel({work[a.buffer] + block * a.block_bytes, work[b.buffer] + block * b.block_bytes,
              a.pixels == 1 ? 0 : step, b.pixels == 1 ? 0 : step,
              work[output.buffer] + block * output.block_bytes, output.pixels});
    }
  };
  planner.add({{"elementwise"}, run}, {a.buffer, b.buffer, output.buffer});
  planner.complete({index}, output);
  return true;
}

}  // namespace dunnock::cpu
