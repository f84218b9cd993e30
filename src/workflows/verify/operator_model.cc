#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/text.h"
#include "dunnock/verify.h"
#include "graph/check.h"
#include "workflows/model_state.h"
#include "workflows/verify/attributes.h"
#include "workflows/verify/findings.h"
#include "workflows/verify/inputs.h"
#include "workflows/verify/real_results.h"

namespace dunnock {
namespace {

/// Every operator, with the attributes that it has unless others are given.
std::vector<Node> default_nodes(const Shape& input) {
  const int last = static_cast<int>(input.size()) - 1;
  std::vector<int> reversed(input.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Shape zeros(input.size());
  const Window two_by_two = {{.size = 2}, {.size = 2}};
  std::vector<Op> ops = {Conv{},
                         Dense{},
                         MatMul{},
                         Pool{Reduction::kMean, two_by_two},
                         Pool{Reduction::kMax, two_by_two},
                         Softmax{last},
                         Reshape{{-1}},
                         Transpose{reversed},
                         Slice{last, 0, 1},
                         Gather{last, {0}},
                         Concat{last},
                         Pad{zeros, zeros}};
  for (const Reduction kind :
       {Reduction::kMean, Reduction::kSum, Reduction::kMax, Reduction::kMin}) {
    ops.emplace_back(Reduce{kind, input.size() == 4 ? std::vector{1, 2} : std::vector{last}});
  }
  const auto add_arithmetic = [&](const auto& functions) {
    for (const auto& op : functions) {
      if (op.facts().kind != FunctionFacts::kPredicate) ops.emplace_back(op);
    }
  };
  add_arithmetic(Binary::all());
  add_arithmetic(Unary::all());
  std::vector<Node> nodes = {{.name = "Requantize", .op = Identity{}},
                             {.name = "Relu", .op = Identity{}, .clamp = {.min = 0}}};
  for (const Op& op : ops) {
    nodes.push_back(
        {std::visit([](const auto& known) { return std::string(known.name()); }, op), op});
  }
  return nodes;
}

Node default_node(const OperatorSpec& spec) {
  std::vector<std::string> names;
  for (const Node& node : default_nodes(spec.shapes.empty() ? Shape{} : spec.shapes[0])) {
    if (lower_case(node.name) == lower_case(spec.name)) return node;
    names.push_back(node.name);
  }
  std::sort(names.begin(), names.end());
  refuse("there is no operator '{}'; there are {}", spec.name, fmt::join(names, ", "));
}

/// Copies the attributes that were given into fields, and notices those that nothing took.
class AttributeReader {
 public:
  explicit AttributeReader(const OperatorSpec& spec) : given_(spec.attributes) {}

  template <typename Number>
  void operator()(const std::string& name, std::vector<Number>& numbers) {
    const std::vector<double>* values = find(name);
    if (values == nullptr) return;
    numbers.resize(values->size());
    for (size_t i = 0; i < numbers.size(); ++i) assign(name, (*values)[i], numbers[i]);
  }
  /// One value stands for all the fields.
  template <typename... Numbers>
  void operator()(const std::string& name, Numbers&... fields) {
    const std::vector<double>* values = find(name);
    if (values == nullptr) return;
    if (values->size() != 1 && values->size() != sizeof...(fields)) {
      refuse("'{}' has {} values, but takes {}", name, values->size(), sizeof...(fields));
    }
    size_t next = 0;
    (assign(name, (*values)[next++ % values->size()], fields), ...);
  }

  void refuse_unknown() const {
    for (const auto& [name, values] : given_) {
      if (std::find(known_.begin(), known_.end(), name) == known_.end()) {
        refuse("it has no attribute '{}'; it has {}", name, fmt::join(known_, ", "));
      }
    }
  }

 private:
  const std::vector<double>* find(const std::string& name) {
    known_.push_back(name);
    const auto found = given_.find(name);
    return found == given_.end() ? nullptr : &found->second;
  }

  template <typename Number>
  static void assign(const std::string& name, double value, Number& field) {
    if (std::is_integral_v<Number> &&
        !(std::abs(value) <= kMaxElements && value == std::floor(value))) {
      refuse("'{}' is {}, but must be a whole number no larger than {}", name, value, kMaxElements);
    }
    field = static_cast<Number>(value);
  }

  const std::map<std::string, std::vector<double>>& given_;
  std::vector<std::string> known_;
};

/// Kernels for these expect one encoding throughout, as converters give them.
bool keeps_encoding(const Node& node) {
  const Reduce* reduce = node.as<Reduce>();
  return only_moves(node)
             ? !node.is<Identity>()
             : node.is<Pool>() || (reduce != nullptr && reduce->reduction >= Reduction::kMax);
}

Encoding input_encoding(const Node& node, Random& random) {
  const bool needs_positive = node.name == "Log" || node.name == "Sqrt" || node.name == "Pow";
  const double min = needs_positive ? 0 : -random.real(1, 4);
  return int8_encoding_for(static_cast<float>(min), static_cast<float>(random.real(1, 4)));
}

Encoding read_encoding(AttributeReader& read, const std::string& operand, Encoding encoding) {
  read(operand + "_scale", encoding.scales[0]);
  read(operand + "_zero_point", encoding.zero_points[0]);
  within(operand, [&] { check_encoding(encoding, {}); });
  return encoding;
}

/// Symmetric weights with a scale for each output channel, and a bias of the size of the sums.
void add_weights(Graph& graph, Node& node, const Shape& shape, Random& random) {
  Tensor weights(DType::kInt8, shape);
  for (int8_t& code : weights.values<int8_t>())
    code = static_cast<int8_t>(random.integer(-127, 127));
  const double spread = std::sqrt(weights.size() / shape[0]);
  Encoding encoding;
  Tensor bias(DType::kInt32, {shape[0]});
  for (int32_t& sum : bias.values<int32_t>()) {
    encoding.scales.push_back(static_cast<float>(random.real(0.5, 1.5) / (64 * spread)));
    encoding.zero_points.push_back(0);
    sum = static_cast<int32_t>(random.real(-4000, 4000) * spread);
  }
  node.inputs.push_back(graph.add_constant("weights", std::move(weights), encoding));
  node.inputs.push_back(graph.add_constant("bias", std::move(bias)));
}

void check_shapes(const Node& node, const std::vector<Shape>& shapes) {
  if (shapes.empty()) refuse("it needs the shape of each input");
  if (has_weights(node) && shapes.size() != 2) {
    refuse("it takes 2 shapes, its input's and its weights', but has {}", shapes.size());
  }
  for (const Shape& shape : shapes) {
    if (shape.empty() || element_count(shape) == 0)
      refuse("the shape {} is empty", to_string(shape));
  }
}

Encoding encoding_for_results(const Graph& graph, uint64_t seed) {
  std::vector<Tensor> values(graph.values.size());
  const std::vector<Tensor> inputs = VerifySamples(graph, {.seed = seed}).read(0);
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  const Tensor results = real_result(graph, 0, values);
  float min = 0;
  float max = 0;
  for (const float value : results.values<float>()) {
    if (!std::isfinite(value)) continue;
    min = std::min(min, value);
    max = std::max(max, value);
  }
  return int8_encoding_for(min, max);
}

Graph operator_graph(Node node, const OperatorSpec& spec, uint64_t seed) {
  check_shapes(node, spec.shapes);
  if (Conv* conv = node.as<Conv>(); conv != nullptr && spec.shapes[1].size() == 4) {
    conv->window = {{.size = spec.shapes[1][1]}, {.size = spec.shapes[1][2]}};
    conv->groups = std::max<int64_t>(1, spec.shapes[0].back() / spec.shapes[1][3]);
  }
  AttributeReader read(spec);
  visit_attributes(node, read);
  if (auto* softmax = node.as<Softmax>())
    softmax->axis = resolve_axis(softmax->axis, spec.shapes[0].size());

  Graph graph;
  Random random(seed);
  for (size_t i = 0; i < (has_weights(node) ? 1 : spec.shapes.size()); ++i) {
    const Encoding usual = i > 0 && keeps_encoding(node) ? graph[node.inputs[0]].encoding
                                                         : input_encoding(node, random);
    const std::string name = operand_name(node, i);
    node.inputs.push_back(graph.add_input(name, spec.shapes[i], read_encoding(read, name, usual)));
  }
  if (has_weights(node)) add_weights(graph, node, spec.shapes[1], random);
  const ValueId output =
      graph.add_node("output", node.op, node.inputs, Encoding::int8(1, 0), node.clamp);
  graph.outputs = {output};
  check(graph);

  graph[output].encoding =
      read_encoding(read, "output",
                    node.is<Softmax>()     ? Encoding::int8(1.0F / 256, -128)
                    : keeps_encoding(node) ? graph[node.inputs[0]].encoding
                                           : encoding_for_results(graph, seed));
  read.refuse_unknown();
  return graph;
}

}  // namespace

Model operator_model(const OperatorSpec& spec, uint64_t seed) {
  const Node node = default_node(spec);
  Graph graph = within(node.name, [&] { return operator_graph(node, spec, seed); });
  // It is in normal form already, and normalizing could rewrite it as another operator.
  return Model(std::make_shared<ModelState>(std::move(graph), RunOptions{}, 0));
}

}  // namespace dunnock
