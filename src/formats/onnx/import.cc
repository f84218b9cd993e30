#include "formats/onnx/import.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/error.h"
#include "formats/free_batch.h"
#include "formats/onnx/onnx_node.h"
#include "formats/onnx/state_ports.h"

namespace dunnock::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;

template <typename Item>
using ByName = std::unordered_map<std::string_view, Item>;

/// The file's order, except that a node waits for those that it reads. Some converters append
/// their casts at the end. A node on a cycle then reads a value that nothing has written.
std::vector<const NodeProto*> in_running_order(const std::vector<NodeProto>& nodes) {
  ByName<const NodeProto*> writers;
  for (const NodeProto& node : nodes) {
    for (const std::string& name : node.outputs) {
      if (!name.empty()) writers[name] = &node;
    }
  }
  std::vector<const NodeProto*> order;
  std::unordered_set<const NodeProto*> seen;
  std::vector<std::pair<const NodeProto*, size_t>> path;
  for (const NodeProto& root : nodes) {
    if (seen.insert(&root).second) path.emplace_back(&root, 0);
    while (!path.empty()) {
      auto& [node, next_input] = path.back();
      if (next_input == node->inputs.size()) {
        order.push_back(node);
        path.pop_back();
        continue;
      }
      const auto writer = writers.find(node->inputs[next_input++]);
      if (writer != writers.end() && seen.insert(writer->second).second) {
        path.emplace_back(writer->second, 0);
      }
    }
  }
  return order;
}

bool has_free_first_size(const ValueInfoProto& info) {
  return info.shape && !info.shape->empty() && info.shape->front() < 0;
}

/// The graph's inputs, less the weights that old files list among them.
std::vector<const ValueInfoProto*> fed_inputs(const GraphProto& graph) {
  std::unordered_set<std::string_view> weights;
  for (const TensorProto& tensor : graph.initializers) weights.insert(tensor.name);
  std::vector<const ValueInfoProto*> inputs;
  for (const ValueInfoProto& info : graph.inputs) {
    if (!weights.contains(info.name)) inputs.push_back(&info);
  }
  return inputs;
}

/// Imports the model's graph, or a branch, which also sees the names of the graphs around it.
class GraphImport {
 public:
  GraphImport(Builder& builder, const GraphProto& graph, int64_t opset, int64_t batch,
              GraphImport* outer = nullptr)
      : builder_(builder), graph_(graph), opset_(opset), batch_(batch), outer_(outer) {
    for (const TensorProto& tensor : graph.initializers) initializers_[tensor.name] = &tensor;
    for (const ValueInfoProto& info : graph.intermediates) declarations_[info.name] = &info;
    for (const ValueInfoProto& info : graph.outputs) read_names_.insert(info.name);
    for (const NodeProto& node : graph.nodes)
      read_names_.insert(node.inputs.begin(), node.inputs.end());
  }

  void add_model(const StatePorts& state) {
    for (const ValueInfoProto* info : fed_inputs(graph_)) {
      within(fmt::format("input '{}'", info->name), [&] { add_input(*info); });
    }
    for (const auto& [first, next] : state) {
      if (!first->tensor) refuse("state '{}': {}", first->name, first->fault);
      define(first->name,
             builder_.state_input(first->name, first->tensor, {first->tensor->dtype()}));
    }
    for (const NodeProto* node : in_running_order(graph_.nodes)) add_node(*node);
    builder_.expect_no_faults();
    for (const ValueInfoProto* info : outputs_before_state(graph_, state)) {
      within(fmt::format("output '{}'", info->name), [&] { add_output(*info); });
    }
  }

 private:
  std::vector<ValueId> add_subgraph(const std::vector<ValueId>& inputs) {
    if (inputs.size() != graph_.inputs.size())
      refuse("its subgraph has {} inputs, but is given {}", graph_.inputs.size(), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) define(graph_.inputs[i].name, inputs[i]);
    for (const NodeProto* node : in_running_order(graph_.nodes)) add_node(*node);
    std::vector<ValueId> results;
    for (const ValueInfoProto& info : graph_.outputs) {
      if (is_lost(info.name)) refuse("its subgraph depends on a node that is refused");
      results.push_back(value(info.name));
    }
    return results;
  }

  bool is_lost(std::string_view name) const {
    return lost_.contains(name) || (outer_ != nullptr && outer_->is_lost(name));
  }

  Shape fixed_shape(const ValueInfoProto& info) const {
    if (!info.shape) refuse("it is not a tensor of a known rank; export the model with its shape");
    Shape shape = *info.shape;
    if (has_free_first_size(info)) shape[0] = batch_;
    if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; })) {
      refuse_free_size(*info.shape);
    }
    return shape;
  }

  void add_input(const ValueInfoProto& info) {
    Shape shape = fixed_shape(info);
    define(info.name, builder_.input(info.name, std::move(shape), {dtype_of_code(info.type_code)}));
  }

  void add_output(const ValueInfoProto& info) {
    const ValueId id = value(info.name);
    builder_.output(
        info.name, id,
        info.type_code == 0 ? builder_[id].encoding.dtype : dtype_of_code(info.type_code));
  }

  void add_node(const NodeProto& node) {
    const std::string type = qualified_type(node);
    const Importer importer = find_importer(type);
    const bool follows_a_fault = std::any_of(node.inputs.begin(), node.inputs.end(),
                                             [&](auto& name) { return is_lost(name); });
    if (importer != nullptr && follows_a_fault) return lose_outputs(node);

    std::vector<ValueId> results;
    const std::string& name =
        node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    const bool is_imported = builder_.import_node(name, type, [&] {
      if (importer == nullptr) builder_.refuse_operator();
      OnnxNode source(builder_, inputs_of(node), node, opset_);
      source.import_subgraph = [&](const GraphProto& graph, const std::vector<ValueId>& inputs) {
        return GraphImport(builder_, graph, opset_, batch_, this).add_subgraph(inputs);
      };
      results = source.all_results(importer(source));
      define_outputs(node, results);
    });
    if (!is_imported) return lose_outputs(node);
    for (size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i) {
      builder_.name_result(results[i], node.outputs[i]);
    }
  }

  SourceNode::Inputs inputs_of(const NodeProto& node) {
    SourceNode::Inputs inputs;
    for (const std::string& name : node.inputs) {
      inputs.push_back(name.empty() ? std::nullopt : std::optional(value(name)));
    }
    return inputs;
  }

  void define_outputs(const NodeProto& node, const std::vector<ValueId>& results) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string& name = node.outputs[i];
      if (name.empty()) continue;
      if (i < results.size()) {
        define(name, results[i]);
      } else if (read_names_.contains(name)) {
        refuse("its output {} ('{}') is not supported", i, name);
      }
    }
  }

  /// Where the file declares what a refused node would give, the nodes after it are still checked.
  void lose_outputs(const NodeProto& node) {
    const bool reads_activation =
        std::any_of(node.inputs.begin(), node.inputs.end(), [&](auto& name) {
          return values_.contains(name) && !builder_[values_.at(name)].is_constant();
        });
    for (const std::string& name : node.outputs) {
      const auto declared = declarations_.find(name);
      const bool is_float = declared != declarations_.end() &&
                            declared->second->type_code == code_of(DType::kFloat32);
      const auto stand_in = reads_activation && is_float ? builder_.placeholder([&] {
        return Value{name, fixed_shape(*declared->second)};
      })
                                                         : std::nullopt;
      if (stand_in) {
        values_[name] = *stand_in;
      } else if (!name.empty()) {
        lost_.insert(name);
      }
    }
  }

  void define(std::string_view name, ValueId id) {
    if (!values_.emplace(name, id).second) refuse("'{}' is defined twice", name);
  }

  ValueId value(std::string_view name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const auto found = initializers_.find(name);
    if (found != initializers_.end()) return values_[name] = add_constant(builder_, *found->second);
    if (outer_ == nullptr) refuse("nothing gives '{}' a value", name);
    return outer_->value(name);
  }

  Builder& builder_;
  const GraphProto& graph_;
  int64_t opset_;
  int64_t batch_;
  GraphImport* outer_;
  ByName<const TensorProto*> initializers_;
  ByName<const ValueInfoProto*> declarations_;
  std::unordered_set<std::string_view> read_names_;
  ByName<ValueId> values_;
  /// What refused nodes would have given.
  std::unordered_set<std::string_view> lost_;
};

}  // namespace

Graph import_model(const ModelProto& model) {
  if (model.opset == 0) refuse("this ONNX file names no opset; it may be cut short");
  if (model.opset < kOldestOpset) {
    refuse("its opset is {}, and the oldest supported is {}; onnx.version_converter can raise it",
           model.opset, kOldestOpset);
  }
  const std::vector<const ValueInfoProto*> inputs = fed_inputs(model);
  const StatePorts state = state_ports(model);
  const bool is_free = state.empty() && !inputs.empty() &&
                       std::all_of(inputs.begin(), inputs.end(),
                                   [](const auto* info) { return has_free_first_size(*info); });
  TransposedConstants transposes;
  const auto import = [&](int64_t batch) {
    Builder builder(is_free, model.file_bytes);
    if (is_free) builder.transposes = &transposes;
    GraphImport(builder, model, model.opset, batch).add_model(state);
    Graph graph = std::move(builder).finish();
    graph.metadata = model.metadata;
    std::erase_if(graph.metadata,
                  [](const auto& entry) { return entry.first.starts_with(kStateKey); });
    return graph;
  };
  return is_free ? import_with_free_batch(import) : import(1);
}

}  // namespace dunnock::onnx
