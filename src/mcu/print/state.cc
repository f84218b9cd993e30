// What an export says and does about state that lasts between runs.

#include "graph/state.h"
#include "mcu/bounds.h"
#include "mcu/print/sections.h"

namespace dunnock::mcu {

void print_state_header(const Firmware& firmware, const std::string& name, Text& text) {
  const Graph& graph = firmware.graph;
  text.line(
      R"(// This model has state, which lies in the arena. {0}_step() goes on from the state that the last
// step or run left: call it for each frame of a stream. {0}_reset() makes the next step start
// afresh, as the first one after power-up does. {0}_run() is a reset and then a step, for samples
// that have nothing to do with each other. {0}_run_observed() is a step.
void {0}_step(void);
void {0}_reset(void);
// The state itself, to save or to restore:)",
      name);
  for (size_t i = 0; const ValueId id : state_inputs(graph)) {
    text.line("//   {} {}, {} bytes of {}", i++, c_string(graph[id].name), graph[id].bytes(),
              c_type(graph[id].encoding.dtype));
  }
  text.line("#define {}_STATE_COUNT {}", upper_case(name), graph.first_state.size());
  text.line("void* {}_state_at(int index);\n", name);
}

void print_state_functions(const Firmware& firmware, const std::string& name, Text& text) {
  const Graph& graph = firmware.graph;
  const size_t count = graph.first_state.size();
  const auto place = [&](ValueId id) {
    return fmt::format("{}_arena + {}", name,
                       firmware.schedule.places[firmware.tensor_of[id]].offset);
  };
  const auto bytes = [&](size_t i) { return graph.first_state[i]->bytes(); };

  text.line("static bool has_started;\n\nstatic void start() {{\n  if (has_started) return;");
  for (size_t i = 0; i < count; ++i) {
    const std::string to = place(state_inputs(graph)[i]);
    if (is_one_byte_repeated(*graph.first_state[i])) {
      text.line("  __builtin_memset({}, {}, {});", to, static_cast<int>(bytes(i)[0]),
                bytes(i).size());
      continue;
    }
    text.array(array_of(fmt::format("first_state_{}", i),
                        Tensor(DType::kUint8, {std::ssize(bytes(i))}, bytes(i))));
    text.line("  __builtin_memcpy({}, first_state_{}, {});", to, i, bytes(i).size());
  }
  text.line(
      "  has_started = true;\n}}\n\nstatic void step(const User& user) {{\n  start();\n  "
      "run(user);");
  for (size_t i = 0; i < count; ++i) {
    text.line("  __builtin_memcpy({}, {}, {});", place(state_inputs(graph)[i]),
              place(state_outputs(graph)[i]), bytes(i).size());
  }
  text.line(R"(}}

void {0}_reset(void) {{ has_started = false; }}
void {0}_step(void) {{ step({{nullptr, nullptr, nullptr}}); }}
void {0}_run(void) {{
  {0}_reset();
  {0}_step();
}}
void {0}_run_observed({0}_observer observe, void* context) {{ step({{nullptr, observe, context}}); }}

void* {0}_state_at(int index) {{
  start();)",
            name);
  for (size_t i = 0; i < count; ++i)
    text.line("  if (index == {}) return {};", i, place(state_inputs(graph)[i]));
  text.line("  return nullptr;\n}}\n");
}

}  // namespace dunnock::mcu
