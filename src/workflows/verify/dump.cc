#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/files.h"
#include "core/folders.h"
#include "data/npz.h"
#include "dunnock/verify.h"
#include "graph/compare.h"
#include "graph/print.h"
#include "graph/reference.h"
#include "passes/layer_names.h"
#include "workflows/model_state.h"
#include "workflows/verify/attributes.h"
#include "workflows/verify/inputs.h"

namespace dunnock {
namespace {

/// The arrays of one operator, by name.
class TestVectors {
 public:
  void add_tensor(const std::string& name, const Tensor& tensor, const Encoding& encoding) {
    arrays_[name] = tensor;
    if (!encoding.is_quantized()) return;
    const Shape shape = scale_shape(encoding, tensor.shape());
    arrays_[name + "_scale"] = Tensor(shape, encoding.scales);
    arrays_[name + "_zero_point"] = Tensor(shape, encoding.zero_points);
    if (encoding.is_per_axis()) add_numbers(name + "_axis", encoding.axis);
    if (encoding.has_blocks()) add_numbers(name + "_block_size", encoding.block_size);
  }

  template <typename Number>
  void add_numbers(const std::string& name, const std::vector<Number>& numbers) {
    Tensor& tensor = arrays_[name] = Tensor(
        std::is_floating_point_v<Number> ? DType::kFloat32 : DType::kInt32, {std::ssize(numbers)});
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, numbers[i]);
  }
  template <typename Number, typename... More>
  void add_numbers(const std::string& name, Number first, More... more) {
    add_numbers(name, std::vector<Number>{first, more...});
    if (sizeof...(more) == 0) arrays_[name].reshape({});
  }

  const NamedTensors& arrays() const { return arrays_; }

 private:
  NamedTensors arrays_;
};

NamedTensors test_vectors(const Graph& graph, Node node, const std::vector<Tensor>& values) {
  TestVectors vectors;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value& input = graph[node.inputs[i]];
    vectors.add_tensor(operand_name(node, i),
                       input.is_constant() ? *input.constant : values[node.inputs[i]],
                       input.encoding);
  }
  const Encoding& output = graph[node.output].encoding;
  vectors.add_tensor("output", values[node.output], output);
  if (output.is_quantized()) {
    const CodeRange codes = output.codes(node.clamp);
    vectors.add_numbers("output_range", codes.lowest, codes.highest);
  }
  visit_attributes(
      node, [&](const char* name, const auto&... fields) { vectors.add_numbers(name, fields...); });
  return vectors.arrays();
}

std::string c_literal(const Tensor& tensor, int64_t index) {
  const double value = tensor.get(index);
  if (!is_float(tensor.dtype())) {
    return value == INT32_MIN ? "INT32_MIN" : fmt::to_string(static_cast<int64_t>(value));
  }
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  return fmt::format("{:.8e}f", value);
}

std::string c_definition(const std::string& name, const Tensor& tensor) {
  const std::string type = is_float(tensor.dtype()) ? "float"
                           : tensor.dtype() == DType::kBool
                               ? "uint8_t"
                               : std::string(name_of(tensor.dtype())) + "_t";
  if (tensor.shape().empty()) {
    return fmt::format("static const {} {} = {};\n", type, name, c_literal(tensor, 0));
  }
  // C has no empty arrays.
  if (tensor.size() == 0) return "";
  const int64_t per_line = size_of(tensor.dtype()) == 1 ? 16 : 5;
  std::string text = fmt::format("static const {} {}[{}] = {{", type, name, tensor.size());
  for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
    if (i > 0) text += ',';
    text += count > per_line && i % per_line == 0 ? "\n    " : i > 0 ? " " : "";
    text += c_literal(tensor, i);
  }
  return text + "};\n";
}

/// `layer` and `op` are dunnock's own words, so nothing from the model's file reaches the text.
std::string c_header(const std::string& layer, const std::string& op, const NamedTensors& arrays) {
  std::string text = fmt::format(
      "/* Test vectors for {0}: {1}. Arrays are row-major, and images are channels-last. */\n"
      "#ifndef DUNNOCK_VECTORS_{0}\n#define DUNNOCK_VECTORS_{0}\n\n"
      "#include <math.h>\n#include <stdint.h>\n\n",
      layer, op);
  for (const auto& [name, tensor] : arrays) {
    const bool is_operand =
        name == "output" || (name.starts_with("input") && name.find('_') == std::string::npos);
    if (is_operand || name == "weights") {
      Tensor shape(DType::kInt32, {std::ssize(tensor.shape())});
      std::copy(tensor.shape().begin(), tensor.shape().end(), shape.values<int32_t>().begin());
      text += c_definition(fmt::format("{}_{}_shape", layer, name), shape);
    }
    text += c_definition(fmt::format("{}_{}", layer, name), tensor);
  }
  return text + "\n#endif\n";
}

bool touches_codes(const Graph& graph, const Node& node) {
  const Value& first = graph[node.inputs[0]];
  return graph[node.output].is_quantized() || (first.is_quantized() && !first.is_constant());
}

}  // namespace

std::vector<std::filesystem::path> dump_test_vectors(const Model& model,
                                                     const std::filesystem::path& folder,
                                                     const VerifyOptions& options) {
  const Graph& graph = model.state().graph();
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(),
                   [&](const Node& node) { return touches_codes(graph, node); })) {
    refuse("the model has no quantized operator to dump; quantize it to int8 first");
  }
  const std::vector<Tensor> values = trace_reference(graph, VerifySamples(graph, options).read(0));
  const std::vector<std::string> layers = layer_names(graph);
  std::vector<std::filesystem::path> files;
  write_folder(folder, [&](const std::filesystem::path& draft) {
    const auto add = [&](const std::string& name, const std::string& bytes) {
      write_file(draft / name, bytes);
      files.push_back(folder / name);
    };
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      const Node& node = graph.nodes[i];
      if (!touches_codes(graph, node)) continue;
      const NamedTensors arrays = test_vectors(graph, node, values);
      const std::string stem = fmt::format("{:03}_{}", i, layers[i]);
      add(stem + ".npz", write_npz(arrays));
      add(stem + ".h", c_header(layers[i], describe(graph, node), arrays));
      if (options.progress) options.progress("dumping", i + 1, std::ssize(graph.nodes));
    }
  });
  return files;
}

}  // namespace dunnock
