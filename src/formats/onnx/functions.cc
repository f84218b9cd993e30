#include "formats/onnx/functions.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "core/error.h"

namespace dunnock::onnx {
namespace {

constexpr int kDeepestCall = 64;
/// Roughly, of the nodes that calls grow into.
constexpr size_t kMostInlinedBytes = size_t{1} << 28;

/// What the names in a function's body mean in one call of it.
struct Call {
  std::string prefix;
  std::map<std::string, std::string> arguments;
  Attributes attributes;

  std::string rename(const std::string& name) const {
    const auto found = arguments.find(name);
    return found != arguments.end() ? found->second : name.empty() ? name : prefix + name;
  }
};

size_t bytes_of(const NodeProto& node) {
  size_t bytes = sizeof(node) + node.name.size() + node.type.size() + node.domain.size() +
                 node.overload.size();
  for (const auto* names : {&node.inputs, &node.outputs}) {
    for (const std::string& name : *names) bytes += sizeof(std::string) + name.size();
  }
  for (const auto& [name, attribute] : node.attributes) {
    bytes += sizeof(attribute) + name.size();
    std::visit(
        [&](const auto& value) {
          if constexpr (requires { value.size(); }) bytes += value.size() * sizeof(value[0]);
        },
        attribute);
  }
  return bytes;
}

class Inliner {
 public:
  explicit Inliner(const std::vector<FunctionProto>& functions) {
    for (const FunctionProto& function : functions)
      functions_[key_of(function.signature)] = &function;
  }

  /// The graph as it is in this call, with its own calls inlined.
  GraphProto expanded(GraphProto graph, const Call& call, int depth) {
    const auto rename_all = [&](auto& items) {
      for (auto& item : items) count(sizeof(item) + (item.name = call.rename(item.name)).size());
    };
    rename_all(graph.initializers);
    for (auto* infos : {&graph.inputs, &graph.outputs, &graph.intermediates}) rename_all(*infos);
    for (NodeProto& node : std::exchange(graph.nodes, {}))
      add(std::move(node), call, depth, graph.nodes);
    return graph;
  }

 private:
  using Key = std::tuple<std::string, std::string, std::string>;
  static Key key_of(const NodeProto& node) { return {node.domain, node.type, node.overload}; }

  void count(size_t bytes) {
    if ((bytes_ += bytes) > kMostInlinedBytes) refuse("its functions expand to too many nodes");
  }

  void add(NodeProto node, const Call& call, int depth, std::vector<NodeProto>& nodes) {
    if (depth > kDeepestCall)
      refuse("its functions call each other more than {} deep", kDeepestCall);
    for (auto* names : {&node.inputs, &node.outputs}) {
      for (std::string& name : *names) name = call.rename(name);
    }
    if (!node.name.empty()) node.name = call.prefix + node.name;
    for (auto& [name, attribute] : std::exchange(node.attributes, {})) {
      if (const auto* reference = std::get_if<AttributeReference>(&attribute)) {
        const auto given = call.attributes.find(reference->name);
        if (given != call.attributes.end()) node.attributes[name] = given->second;
      } else if (const auto* graph = std::get_if<Subgraph>(&attribute)) {
        node.attributes[name] =
            std::make_shared<const GraphProto>(expanded(**graph, call, depth + 1));
      } else {
        node.attributes[name] = std::move(attribute);
      }
    }
    count(bytes_of(node));
    const auto function = functions_.find(key_of(node));
    if (function == functions_.end()) return nodes.push_back(std::move(node));
    const Call inner = call_of(node, function->second->signature);
    for (const NodeProto& part : function->second->nodes) add(part, inner, depth + 1, nodes);
  }

  Call call_of(const NodeProto& node, const NodeProto& signature) {
    count(bytes_of(signature));
    Call call{fmt::format("{}#{}/", node.name.empty() ? node.type : node.name, ++calls_),
              {},
              node.attributes};
    call.attributes.insert(signature.attributes.begin(), signature.attributes.end());
    for (size_t i = 0; i < signature.inputs.size(); ++i)
      call.arguments[signature.inputs[i]] = i < node.inputs.size() ? node.inputs[i] : "";
    for (size_t i = 0; i < std::min(signature.outputs.size(), node.outputs.size()); ++i) {
      if (!node.outputs[i].empty()) call.arguments[signature.outputs[i]] = node.outputs[i];
    }
    return call;
  }

  std::map<Key, const FunctionProto*> functions_;
  size_t bytes_ = 0;
  int64_t calls_ = 0;
};

}  // namespace

void inline_functions(const std::vector<FunctionProto>& functions, GraphProto& graph) {
  graph = Inliner(functions).expanded(std::move(graph), {}, 0);
}

}  // namespace dunnock::onnx
