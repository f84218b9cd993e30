#include "formats/onnx/import.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/error.h"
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

  void add_model(const std::vector<Shape>& shapes, const StatePorts& state) {
    const Shape* shape = shapes.data();
    for (const ValueInfoProto* info : fed_inputs(graph_)) {
      within(fmt::format("input '{}'", info->name), [&] { add_input(*info, *shape++); });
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

  /// Builder::input refuses the sizes that stay free.
  Shape fixed_shape(const ValueInfoProto& info) const {
    if (!info.shape) refuse("its rank is not known");
    Shape shape = *info.shape;
    if (has_free_first_size(info)) shape[0] = batch_;
    return shape;
  }

  void add_input(const ValueInfoProto& info, Shape shape) {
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
    // The key has to outlast `name`, which may be a subgraph's.
    if (found != initializers_.end())
      return values_[found->first] = add_constant(builder_, *found->second);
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

Declaration declaration_of(const ValueInfoProto& info) {
  Declaration declared{info.name, {}, info.shape.value_or(Shape{}), info.size_names};
  if (info.type_code != 0) declared.encoding.dtype = dtype_of_code(info.type_code);
  declared.size_names.resize(declared.shape.size());
  return declared;
}

}  // namespace

ModelSource source_of(const std::shared_ptr<const ModelProto>& file) {
  const ModelProto& model = *file;
  if (model.opset == 0) refuse("this ONNX file names no opset; it may be cut short");
  if (model.opset < kOldestOpset) {
    refuse("its opset is {}, and the oldest supported is {}; onnx.version_converter can raise it",
           model.opset, kOldestOpset);
  }
  ModelSource source{.metadata = model.metadata};
  std::erase_if(source.metadata,
                [](const auto& entry) { return entry.first.starts_with(kStateKey); });
  for (const ValueInfoProto* info : fed_inputs(model)) {
    within(fmt::format("input '{}'", info->name), [&] {
      if (!info->shape)
        refuse("it is not a tensor of a known rank; export the model with its shape");
      if (info->shape->size() > kMaxRank) element_count(Shape(info->shape->size(), 1));
      source.inputs.push_back(declaration_of(*info));
    });
  }
  for (const ValueInfoProto& info : model.outputs)
    source.outputs.push_back(
        within(fmt::format("output '{}'", info.name), [&] { return declaration_of(info); }));
  source.import_at = [file, metadata = source.metadata](const std::vector<Shape>& shapes,
                                                        bool has_free_batch,
                                                        TransposedConstants* transposes) {
    const StatePorts state = state_ports(*file);
    Builder builder(has_free_batch && state.empty(), file->file_bytes);
    builder.transposes = transposes;
    GraphImport(builder, *file, file->opset, has_free_batch ? shapes[0][0] : 1)
        .add_model(shapes, state);
    Graph graph = std::move(builder).finish();
    graph.metadata = metadata;
    return graph;
  };
  return source;
}

}  // namespace dunnock::onnx
