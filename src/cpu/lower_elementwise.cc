// Elementwise operators of one input, and conversions.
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

/// byte(i) is what byte i becomes.
template <typename Byte>
ElementMap table_map(Planner& planner, Byte byte) {
  std::vector<uint8_t> table(256);
  bool changes = false;
  for (int i = 0; i < 256; ++i) {
    table[i] = byte(i);
    changes |= table[i] != i;
  }
  if (!changes) return {};
  return [kept = planner.constants().keep(table), kernel = planner.kernels.look_up](
             const std::byte* from, std::byte* to, int64_t bytes) {
    kernel(kept, reinterpret_cast<const uint8_t*>(from), reinterpret_cast<uint8_t*>(to), bytes);
  };
}

using Conversion = std::function<void(const std::byte* from, std::byte* to, int64_t count)>;

/// Empty if no kernel converts between the two.
Conversion conversion_between(const Kernels& kernels, const Value& from, const Value& to) {
  if (is_floats(from) && is_bytes(to)) {
    return [kernel = kernels.quantize, form = fit_quantizing(kernels, to.encoding)](
               const std::byte* input, std::byte* output, int64_t count) {
      kernel(reinterpret_cast<const float*>(input), reinterpret_cast<uint8_t*>(output), count,
             form);
    };
  }
  if (!is_floats(to)) return {};
  if (is_bytes(from) || from.encoding == Encoding{DType::kUint8} ||
      from.encoding == Encoding{DType::kBool}) {
    return [kernel = kernels.dequantize, scale = from.is_quantized() ? from.encoding.scale() : 1,
            zero = zero_byte(from)](const std::byte* input, std::byte* output, int64_t count) {
      kernel(reinterpret_cast<const uint8_t*>(input), reinterpret_cast<float*>(output), count,
             scale, zero);
    };
  }
  if (from.encoding != Encoding{DType::kFloat16}) return {};
  return [kernel = kernels.widen_halves](const std::byte* input, std::byte* output, int64_t count) {
    kernel(reinterpret_cast<const uint16_t*>(input), reinterpret_cast<float*>(output), count);
  };
}

/// Keeps the input's arrangement, unless it can write straight to the caller's memory.
Stored add_conversion(Planner& planner, const Node& node, const Conversion& convert) {
  const Value& value = planner.graph[node.output];
  const bool is_final = planner.uses.is_output[node.output] && node.clamp.is_open();
  const Stored input = planner.read(
      node.inputs[0], is_final ? Arrangement::kPlain : Arrangement::kAny, Access::kExact);
  const bool is_dense = input.is_plain() || input.block_bytes == input.pixels * input.element_bytes;
  Stored output = input;
  output.element_bytes = static_cast<int64_t>(size_of(value.encoding.dtype));
  if (input.is_plain()) {
    output = planner.create(node.output, Arrangement::kPlain,
                            is_final ? Access::kExact : Access::kWithMargins);
  } else if (is_dense) {
    output.block_bytes = output.pixels * output.element_bytes;
    output.buffer = planner.scratch(output.bytes());
  } else {
    output = planner.create_like(output, input.pixels, input.channels);
  }
  const int64_t blocks = is_dense ? 1 : input.blocks();
  const int64_t count = is_dense ? value.size() : input.pixels * input.block_channels;
  const auto run = [=](const Work& work) {
    const auto [first, end] = work.share(count);
    for (int64_t block = 0; block < blocks; ++block) {
      convert(work[input.buffer] + block * input.block_bytes + first * input.element_bytes,
              work[output.buffer] + block * output.block_bytes + first * output.element_bytes,
              end - first);
    }
  };
  planner.add({{value.is_quantized() ? "quantize" : "dequantize"},
               run,
               planner.threads_for(value.size()) > 1},
              {input.buffer, output.buffer});
  return output;
}

bool lower_conversion(Planner& planner, int index) {
  const Node& node = planner.graph.nodes[index];
  const Value& codes = planner.graph[node.output];
  const Conversion convert =
      conversion_between(planner.kernels, planner.graph[node.inputs[0]], codes);
  if (!convert) return false;
  const Stored output = add_conversion(planner, node, convert);
  if (!codes.is_quantized()) {
    planner.complete({index}, requantized(planner, node, 0, output));
    return true;
  }
  const CodeRange range = codes.encoding.codes(node.clamp);
  const int32_t lowest = byte_of(range.lowest, codes.encoding);
  const int32_t highest = byte_of(range.highest, codes.encoding);
  const ElementMap clamp =
      table_map(planner, [&](int32_t byte) { return std::clamp(byte, lowest, highest); });
  planner.complete({index}, add_map(planner, clamp, output));
  return true;
}

std::optional<FloatUnary> float_kernel(Unary::Function function) {
  switch (function) {
    case Unary::kAbs:
      return FloatUnary::kAbs;
    case Unary::kElu:
      return FloatUnary::kElu;
    case Unary::kErf:
      return FloatUnary::kErf;
    case Unary::kGelu:
      return FloatUnary::kGelu;
    case Unary::kGeluTanh:
      return FloatUnary::kGeluTanh;
    case Unary::kNeg:
      return FloatUnary::kNeg;
    case Unary::kReciprocal:
      return FloatUnary::kReciprocal;
    case Unary::kSqrt:
      return FloatUnary::kSqrt;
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

}  // namespace

ElementMap element_map(Planner& planner, const Node& node, size_t input) {
  const Value& output = planner.graph[node.output];
  if (output.is_quantized()) {
    const CodeTable codes = code_table(planner.graph, node, input);
    return table_map(planner, [&](int byte) { return byte_of(codes[byte], output.encoding); });
  }
  const Clamp clamp = node.clamp;
  const Unary* unary = node.as<Unary>();
  if (unary == nullptr && clamp.is_open()) return {};
  const Unary op = unary == nullptr ? Unary{} : *unary;
  const std::optional<FloatUnary> function =
      unary == nullptr ? FloatUnary::kIdentity : float_kernel(op.function);
  return [=, kernel = planner.kernels.float_unary](const std::byte* from, std::byte* to,
                                                   int64_t bytes) {
    const auto* values = reinterpret_cast<const float*>(from);
    auto* results = reinterpret_cast<float*>(to);
    const int64_t count = bytes / 4;
    if (function)
      return kernel(*function, {op.alpha, op.beta, clamp.min, clamp.max}, values, results, count);
    for (int64_t i = 0; i < count; ++i)
      results[i] = std::clamp<double>(op.apply(values[i]).rounded(), clamp.min, clamp.max);
  };
}

Stored add_map(Planner& planner, const ElementMap& map, const Stored& input) {
  if (!map) return input;
  Stored output = input;
  output.buffer = planner.scratch(input.bytes());
  const int64_t bytes = input.offset(input.pixels - 1, input.channels - 1) + input.element_bytes;
  const int64_t vectors = ceil_div<int64_t>(bytes, kVectorAlignment);
  const auto run = [=](const Work& work) {
    const auto [first, end] = work.share(vectors);
    const int64_t at = first * kVectorAlignment;
    map(work[input.buffer] + at, work[output.buffer] + at, (end - first) * kVectorAlignment);
  };
  planner.add({{"elementwise"}, run, planner.threads_for(8 * vectors) > 1},
              {input.buffer, output.buffer});
  return output;
}

Stored requantized(Planner& planner, const Node& node, size_t input, const Stored& stored) {
  return add_map(planner, element_map(planner, node, input), stored);
}

bool lower_identity(Planner& planner, int index) {
  const Node& node = planner.graph.nodes[index];
  const Value& from = planner.graph[node.inputs[0]];
  const Value& to = planner.graph[node.output];
  const bool keeps_type = (is_floats(from) && is_floats(to)) || (is_bytes(from) && is_bytes(to));
  return keeps_type ? lower_unary(planner, index) : lower_conversion(planner, index);
}

bool lower_unary(Planner& planner, int index) {
  const Node& node = planner.graph.nodes[index];
  const Stored input = planner.read(node.inputs[0], Arrangement::kAny);
  const Stored output = requantized(planner, node, 0, input);
  if (output.buffer == input.buffer) planner.add({{"view"}}, {input.buffer});
  planner.complete({index}, output);
  return true;
}

}  // namespace dunnock::cpu
