#include "formats/onnx/import.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/error.h"
#include "formats/free_batch.h"
#include "formats/onnx/onnx_node.h"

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

/// What the file's names stand for. It is the same at every batch size.
struct Index {
  explicit Index(const ModelProto& model) : order(in_running_order(model.nodes)) {
    for (const TensorProto& tensor : model.initializers) initializers[tensor.name] = &tensor;
    for (const ValueInfoProto& info : model.intermediates) declarations[info.name] = &info;
    for (const ValueInfoProto& info : model.outputs) read_names.insert(info.name);
    for (const NodeProto& node : model.nodes)
      read_names.insert(node.inputs.begin(), node.inputs.end());
    // Old files list their weights among the inputs.
    for (const ValueInfoProto& info : model.inputs) {
      if (!initializers.contains(info.name)) inputs.push_back(info);
    }
  }

  std::vector<const NodeProto*> order;
  std::vector<ValueInfoProto> inputs;
  ByName<const TensorProto*> initializers;
  ByName<const ValueInfoProto*> declarations;
  std::unordered_set<std::string_view> read_names;
};

class ModelImport {
 public:
  ModelImport(const ModelProto& model, const Index& index, int64_t batch)
      : model_(model), index_(index), batch_(batch) {}

  Graph run() && {
    for (const ValueInfoProto& info : index_.inputs) {
      within(fmt::format("input '{}'", info.name), [&] { add_input(info); });
    }
    for (const NodeProto* node : index_.order) add_node(*node);
    builder_.expect_no_faults();
    for (const ValueInfoProto& info : model_.outputs) {
      within(fmt::format("output '{}'", info.name), [&] { add_output(info); });
    }
    Graph graph = std::move(builder_).finish();
    graph.metadata = model_.metadata;
    return graph;
  }

 private:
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
    const auto is_lost = [&](const std::string& name) { return lost_.contains(name); };
    const bool follows_a_fault = std::any_of(node.inputs.begin(), node.inputs.end(), is_lost);
    if (importer != nullptr && follows_a_fault) return lose_outputs(node);

    std::vector<ValueId> results;
    const std::string& name =
        node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    const bool is_imported = builder_.import_node(name, type, [&] {
      if (importer == nullptr) builder_.refuse_operator();
      OnnxNode source(builder_, inputs_of(node), node, model_.opset);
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
      if (name.empty() || !index_.read_names.contains(name)) continue;
      if (i >= results.size()) refuse("its output {} ('{}') is not supported", i, name);
      define(name, results[i]);
    }
  }

  /// Where the file declares what a refused node would give, the nodes after it are still checked.
  void lose_outputs(const NodeProto& node) {
    const bool reads_activation =
        std::any_of(node.inputs.begin(), node.inputs.end(), [&](auto& name) {
          return values_.contains(name) && !builder_[values_.at(name)].is_constant();
        });
    for (const std::string& name : node.outputs) {
      const auto declared = index_.declarations.find(name);
      const bool is_float = declared != index_.declarations.end() &&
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
    const auto found = index_.initializers.find(name);
    if (found == index_.initializers.end()) refuse("nothing gives '{}' a value", name);
    return values_[name] = add_constant(builder_, *found->second);
  }

  const ModelProto& model_;
  const Index& index_;
  int64_t batch_;
  Builder builder_;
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
  const Index index(model);
  const auto import = [&](int64_t batch) { return ModelImport(model, index, batch).run(); };
  const bool is_free = !index.inputs.empty() &&
                       std::all_of(index.inputs.begin(), index.inputs.end(), has_free_first_size);
  return is_free ? import_with_free_batch(import) : import(1);
}

}  // namespace dunnock::onnx
