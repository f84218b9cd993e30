// The self-test of an export, with checksums from the reference interpreter.

#include "firmware/self_test.h"

#include <algorithm>
#include <cmath>

#include "graph/reference.h"
#include "graph/state.h"
#include "mcu/print/sections.h"

namespace dunnock::mcu {
namespace {

using firmware::LayerCheck;

/// Of the size of the checksum that unrelated values would give.
constexpr double kFloatTolerance = 1.0 / 16;

LayerCheck check_for(const Tensor& tensor, bool follows_floats) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(tensor.bytes().data());
  const auto count = static_cast<double>(tensor.size());
  LayerCheck check{follows_floats ? LayerCheck::kCloseCodes : LayerCheck::kExactBytes};
  if (tensor.dtype() == DType::kFloat32) {
    check.kind = 0;
    for (const float value : tensor.values<float>()) {
      if (std::isnormal(value)) check.kind = std::max(check.kind, std::ilogb(value) + 127);
    }
    double squares = 0;
    for (int64_t i = 0; i < tensor.size(); ++i)
      squares += std::pow(check.fixed_point(bytes + 4 * i), 2);
    check.tolerance =
        static_cast<int32_t>(kFloatTolerance * std::sqrt(squares) + 2 * std::sqrt(count));
  } else if (follows_floats && tensor.dtype() == DType::kInt32) {
    // Of two floats that are nearly equal, either may be the larger.
    check.tolerance = INT32_MAX;
  } else if (follows_floats) {
    check.tolerance = static_cast<int32_t>(3 * std::sqrt(count));
  }
  check.checksum = static_cast<int32_t>(check.checksum_of(0, bytes, std::ssize(tensor.bytes())));
  return check;
}

Array layer_checks(const Firmware& firmware) {
  const Graph& graph = firmware.graph;
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.inputs) {
    Tensor& input = inputs.emplace_back(graph[id].encoding.dtype, graph[id].shape);
    firmware::make_noise(!graph[id].is_quantized(), 0, input.bytes().data(), graph[id].bytes());
  }
  const std::vector<Tensor> values = trace_reference(graph, inputs);

  std::vector<bool> follows_floats(graph.values.size());
  for (const Node& node : graph.nodes) {
    follows_floats[node.output] = std::ranges::any_of(node.inputs, [&](ValueId id) {
      return follows_floats[id] || (!graph[id].is_constant() && !graph[id].is_quantized());
    });
  }
  std::vector<LayerCheck> checks;
  checks.reserve(firmware.layers.size());
  for (const Layer& layer : firmware.layers) {
    checks.push_back(layer.condition.empty()
                         ? check_for(values[layer.output], follows_floats[layer.output])
                         : LayerCheck{LayerCheck::kExactBytes});
  }
  return struct_array("layer_checks", "LayerCheck", checks);
}

}  // namespace

void print_self_test(const Firmware& firmware, const std::string& name, Text& text) {
  const Graph& graph = firmware.graph;
  const std::string macro = upper_case(name);
  text.array(layer_checks(firmware));
  text.line("\nint {}_self_test(void) {{", name);
  text.line("  using Test = SelfTest<{}_LAYER_COUNT>;\n  Test test(layer_checks);", macro);
  if (firmware.learning_bytes > 0) text.line("  Learning::session().mode = Session::kSelfTesting;");
  if (firmware.target.input_by_rows) {
    const Value& input = graph[graph.inputs[0]];
    text.line(R"(  const auto read_noise = [](void*, int32_t row, {0}* pixels) {{
    make_noise({1}, row * {2}_INPUT_ROW_BYTES, pixels, {2}_INPUT_ROW_BYTES);
  }};
  {3}_run_observed(read_noise, Test::observe, &test);)",
              c_type(input.encoding.dtype), !input.is_quantized(), macro, name);
  } else {
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const Value& input = graph[graph.inputs[i]];
      const size_t given = given_inputs(graph).size();
      text.line("  make_noise({}, 0, {}_{}_at({}), {});", !input.is_quantized(), name,
                i < given ? "input" : "state", i < given ? i : i - given, input.bytes());
    }
    text.line("  {}_run_observed(Test::observe, &test);", name);
  }
  if (firmware.learning_bytes > 0) text.line("  Learning::session().mode = Session::kPredicting;");
  if (has_state(graph)) text.line("  {}_reset();", name);
  text.line("  return test.first_wrong_layer();\n}}");
}

}  // namespace dunnock::mcu
