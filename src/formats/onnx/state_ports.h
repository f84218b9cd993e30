// State in a standard ONNX file. It is an input with an initializer, which runtimes take as its
// default, and an output. The metadata pairs them.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "formats/onnx/proto.h"
#include "graph/graph.h"

namespace dunnock::onnx {

/// The key is this and the input's name, and its value is the output's name.
constexpr std::string_view kStateKey = "dunnock.state.";

/// The first value of each state, and the output that gives the next.
using StatePorts = std::vector<std::pair<const TensorProto*, const ValueInfoProto*>>;

StatePorts state_ports(const ModelProto& model);

/// All outputs, with those of the state last.
std::vector<const ValueInfoProto*> outputs_before_state(const GraphProto& graph,
                                                        const StatePorts& state);

/// `model` has the graph's inputs and outputs, in their order.
void declare_state(const Graph& graph, ModelProto& model);

}  // namespace dunnock::onnx
