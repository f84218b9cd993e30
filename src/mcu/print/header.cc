// The C header of an export.

#include <fmt/format.h>

#include <algorithm>

#include "graph/state.h"
#include "mcu/print/sections.h"

namespace dunnock::mcu {
namespace {

/// The order of a port's axes, where the window or the transpose next to it shows that.
std::string_view layout_of(const Graph& graph, ValueId id, bool is_input) {
  const auto turns = [&](const Node& node) {
    return is_input
               ? node.op == Op(Transpose{{0, 2, 3, 1}}) || node.op == Op(Transpose{{0, 2, 1, 3}})
               : node.op == Op(Transpose{{0, 3, 1, 2}});
  };
  for (const Node& node : graph.nodes) {
    if ((is_input ? node.inputs[0] : node.output) != id) continue;
    if (node.is<Conv>() || node.is<Pool>()) return "as [batch, height, width, channels]";
    if (turns(node)) return "as [batch, channels, height, width]";
    if (node.is<Identity>())
      return layout_of(graph, is_input ? node.output : node.inputs[0], is_input);
  }
  return "with the last axis varying fastest";
}

class HeaderPrinter {
 public:
  HeaderPrinter(const Firmware& firmware, const About& about)
      : firmware_(firmware),
        graph_(firmware.graph),
        about_(about),
        name_(identifier_for(about.name)),
        macro_(upper_case(name_)),
        by_rows_(firmware.target.input_by_rows) {}

  std::string print() {
    print_introduction();
    text_.line("#ifndef {0}_DUNNOCK_H\n#define {0}_DUNNOCK_H\n\n#include <stdint.h>\n", macro_);
    text_.line("#ifdef __cplusplus\nextern \"C\" {{\n#endif\n");
    print_memory();
    print_ports("input", given_inputs(graph_));
    print_preprocessing();
    print_ports("output", given_outputs(graph_));
    print_classes();
    print_running();
    if (has_state(graph_)) print_state_header(firmware_, name_, text_);
    if (!about_.learning_header.empty()) text_.line("{}", about_.learning_header);
    text_.line("#ifdef __cplusplus\n}}\n#endif\n\n#endif");
    return text_.take();
  }

 private:
  template <typename Value>
  void define(std::string_view suffix, const Value& value) {
    text_.line("#define {}_{} {}", macro_, suffix, value);
  }

  void print_introduction() {
    text_.line("// The model {} for {}, exported by dunnock.", c_string(about_.name),
               firmware_.target.name);
    text_.line("// Compile {}.cpp as C++11 or later. This header serves C and C++.", name_);
    if (std::ranges::any_of(firmware_.layers, &Layer::is_float)) {
      text_.line(
          "//\n// These layers compute in floating point, and may need the C library's libm:");
    }
    for (const Layer& layer : firmware_.layers) {
      if (layer.is_float) text_.line("//   {} {}", layer.operation, c_string(layer.name));
    }
    text_.blank();
  }

  void print_memory() {
    text_.line(
        R"(// The arena holds the inputs, the outputs and all between them. To place it, compile {0}.cpp with
// {1}_ARENA_ATTRIBUTE defined, say as __attribute__((section(".dtcm"))).
// RAM_BYTES counts the arena, any other static data and the stack. Stack and flash are upper bounds
// at -O2 and -Os, and leave out the self-test and your callbacks. Without optimization, allow 1 KB
// more of stack.)",
        name_, macro_);
    define("ARENA_BYTES", firmware_.arena_bytes());
    define("STACK_BYTES", firmware_.stack_bytes);
    define("RAM_BYTES", firmware_.ram_bytes());
    define("FLASH_BYTES", firmware_.flash_bytes);
    text_.line("extern uint8_t {}_arena[{}_ARENA_BYTES];\n", name_, macro_);
  }

  void print_ports(std::string_view kind, std::span<const ValueId> ids) {
    const bool is_input = kind == "input";
    for (size_t i = 0; i < ids.size(); ++i)
      print_port(port_name(kind, i, ids.size()), ids[i], is_input);
    define(upper_case(std::string(kind)) + "_COUNT", ids.size());
    if (!is_input || !by_rows_) {
      text_.line("{}void* {}_{}_at(int index);", is_input ? "" : "const ", name_, kind);
    }
    text_.blank();
  }

  void print_port(const std::string& port, ValueId id, bool is_input) {
    const Value& value = graph_[id];
    const std::string prefix = upper_case(port) + "_";
    const std::string type = c_type(value.encoding.dtype);
    text_.line("// The {} {}, {}.", is_input ? "input" : "output", c_string(value.name),
               layout_of(graph_, id, is_input));
    if (!value.shape.empty())
      define(prefix + "SHAPE", fmt::format("{{{}}}", fmt::join(value.shape, ", ")));
    define(prefix + "SIZE", value.size());
    define(prefix + "BYTES", value.bytes());
    if (is_input && by_rows_) {
      define(prefix + "ROW_BYTES", value.bytes() / value.shape[1]);
    } else {
      text_.line("{}{}* {}_{}(void);", is_input ? "" : "const ", type, name_, port);
    }
    if (!value.is_quantized()) return;
    text_.line("// A code stands for the real number SCALE * (code - ZERO_POINT).");
    define(prefix + "SCALE", c_float(value.encoding.scale()));
    define(prefix + "ZERO_POINT", fmt::format("({})", value.encoding.zero_point()));
    if (is_input) return print_quantizer(port, value.encoding);
    print_dequantizer(port, value.encoding);
  }

  /// It rounds half to even without the C library.
  void print_quantizer(const std::string& port, const Encoding& encoding) {
    text_.line(R"(static inline {0} {1}_quantize_{2}(float value) {{
  const float steps = value / {3}SCALE;
  const float bounded = steps > -512.0F ? (steps < 512.0F ? steps : 512.0F) : -512.0F;
  const int32_t toward_zero = (int32_t)bounded;
  const float rest = bounded - (float)toward_zero;
  const int is_odd = toward_zero % 2 != 0;
  const int32_t code = toward_zero + (is_odd ? rest >= 0.5F : rest > 0.5F) -
                       (is_odd ? rest <= -0.5F : rest < -0.5F) + {3}ZERO_POINT;
  return ({0})(code < {4} ? {4} : code > {5} ? {5} : code);
}})",
               c_type(encoding.dtype), name_, port, upper_case(name_ + "_" + port + "_"),
               encoding.codes().lowest, encoding.codes().highest);
  }

  void print_dequantizer(const std::string& port, const Encoding& encoding) {
    text_.line(R"(static inline float {1}_dequantize_{2}({0} code) {{
  return {3}SCALE * (float)(code - {3}ZERO_POINT);
}})",
               c_type(encoding.dtype), name_, port, upper_case(name_ + "_" + port + "_"));
  }

  void print_preprocessing() {
    if (about_.preprocessing.empty() && about_.mean.empty() && about_.std.empty()) return;
    if (!about_.preprocessing.empty())
      text_.line("// Preprocessing: {}", c_string(about_.preprocessing));
    if (!about_.mean.empty() || !about_.std.empty()) {
      text_.line(
          "// The real input is (value - MEAN) / STD. Each has one number, or one a channel.");
      for (const auto& [suffix, values] :
           {std::pair("INPUT_MEAN", about_.mean.empty() ? std::vector{0.0F} : about_.mean),
            {"INPUT_STD", about_.std.empty() ? std::vector{1.0F} : about_.std}}) {
        std::vector<std::string> items(values.size());
        std::ranges::transform(values, items.begin(), c_float);
        define(suffix, fmt::format("{{{}}}", fmt::join(items, ", ")));
      }
    }
    text_.blank();
  }

  void print_classes() {
    if (about_.classes.empty()) return;
    text_.line("// The classes, in the order of the output:");
    for (size_t i = 0; i < about_.classes.size(); ++i)
      text_.line("//   {} {}", i, c_string(about_.classes[i]));
    define("CLASS_COUNT", about_.classes.size());
    text_.line("extern const char* const {}_classes[{}_CLASS_COUNT];\n", name_, macro_);
  }

  void print_running() {
    if (by_rows_) {
      text_.line(
          R"(// Computes the outputs, which last until the next run. It calls `read_row` once for each row of the
// image, from the top, to have {1}_INPUT_ROW_BYTES bytes written. One run at a time.
typedef void (*{0}_row_reader)(void* context, int32_t row, {2}* pixels);
void {0}_run({0}_row_reader read_row, void* context);
)",
          name_, macro_, c_type(graph_[graph_.inputs[0]].encoding.dtype));
    } else {
      text_.line(
          R"(// Computes the outputs. A run writes over the inputs, so write them anew before each; and writing
// them may destroy the last run's outputs. One run at a time.
void {0}_run(void);
)",
          name_);
    }
    text_.line(
        R"(// The same, but shows `observe` each part of each layer's output as it is made, in no fixed order.
typedef void (*{0}_observer)(void* context, int layer, int32_t byte_offset, const void* data,
    int32_t bytes);
void {0}_run_observed({1}{0}_observer observe, void* context);
#define {2}_LAYER_COUNT {3}
const char* {0}_layer_name(int layer);

// Runs the model on fixed noise, and compares each layer with what the host computed. Returns -1 if
// all agree, and otherwise the first layer that does not. It takes {4} bytes more of stack.
int {0}_self_test(void);
)",
        name_, by_rows_ ? name_ + "_row_reader read_row, " : "", macro_, firmware_.layers.size(),
        4 * firmware_.layers.size() + 64);
  }

  const Firmware& firmware_;
  const Graph& graph_;
  const About& about_;
  std::string name_;
  std::string macro_;
  bool by_rows_;
  Text text_;
};

}  // namespace

std::string print_header(const Firmware& firmware, const About& about) {
  return HeaderPrinter(firmware, about).print();
}

}  // namespace dunnock::mcu
