// Resource variables, and loops, which are unrolled. A handle is a constant with a number.
#include "formats/tflite/tflite_node.h"

namespace dunnock::tflite {
namespace {

/// What an operator with no output returns.
constexpr ValueId kNoResult = -1;

ValueId import_variable_handle(TfliteNode& node) {
  const auto& options = node.options<schema::VariableOptions>();
  const std::string name = flatbuffers::GetString(options.name());
  const int64_t handle = node.scope.variables().handle(
      flatbuffers::GetString(options.container()) + "/" + name, name.empty() ? "variable" : name);
  return node.builder.constant(Tensor(Shape{}, std::vector{static_cast<int32_t>(handle)}));
}

ValueId import_read_variable(TfliteNode& node) {
  return node.scope.variables().read(node.integer(0), node.declared_output());
}

ValueId import_assign_variable(TfliteNode& node) {
  node.scope.variables().assign(node.integer(0), node.input(1));
  return kNoResult;
}

ValueId import_call_once(TfliteNode& node) {
  node.scope.import_subgraph(node.options<schema::CallOnceOptions>().subgraph(), {});
  node.scope.variables().keep_as_first();
  return kNoResult;
}

ValueId import_if(TfliteNode& node) {
  const auto& options = node.options<schema::IfOptions>();
  const std::vector<ValueId> inputs = node.inputs();
  return node.results(
      node.scope.import_subgraph(node.number(0) != 0 ? options.if_true() : options.if_false(),
                                 {inputs.begin() + 1, inputs.end()}));
}

ValueId import_while(TfliteNode& node) {
  const auto& options = node.options<schema::WhileOptions>();
  std::vector<ValueId> carried = node.inputs();
  while (true) {
    const std::vector<ValueId> condition = node.scope.import_subgraph(options.condition(), carried);
    if (condition.size() != 1) refuse("its condition has {} outputs", condition.size());
    if (loop_control(node.builder, condition[0]) == 0) break;
    node.builder.count_unrolled_step();
    carried = node.scope.import_subgraph(options.body(), carried);
  }
  if (carried.empty()) refuse("it carries no value");
  return node.results(carried);
}

}  // namespace

Importers control_importers() {
  return {
      {"ASSIGN_VARIABLE", import_assign_variable},
      {"CALL_ONCE", import_call_once},
      {"IF", import_if},
      {"READ_VARIABLE", import_read_variable},
      {"VAR_HANDLE", import_variable_handle},
      {"WHILE", import_while},
  };
}

}  // namespace dunnock::tflite
