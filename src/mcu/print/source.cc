// The source of an export: constants, a struct for each kernel, and the order of the calls.

#include <algorithm>
#include <set>

#include "graph/state.h"
#include "mcu/bounds.h"
#include "mcu/kernels/lowering.h"
#include "mcu/print/sections.h"

namespace dunnock::mcu {
namespace {

class SourcePrinter {
 public:
  SourcePrinter(const Firmware& firmware, const About& about)
      : firmware_(firmware),
        graph_(firmware.graph),
        about_(about),
        name_(identifier_for(about.name)),
        arrays_(firmware) {}

  std::string print() {
    print_beginning();
    if (is_learning()) text_.line("{}", about_.learning_statics);
    for (const Stage& stage : firmware_.schedule.stages) {
      for (int layer = stage.first_task; layer < stage.end_task; ++layer) print_layer(layer, stage);
    }
    for (const Stage& stage : firmware_.schedule.stages) print_turns(stage);
    text_.line("void run(const User& user) {{");
    for (const Stage& stage : firmware_.schedule.stages) print_stage(stage);
    text_.line("}}\n\n}}  // namespace\n");
    print_interface();
    print_classes();
    print_layer_names();
    if (is_learning()) text_.line("{}", about_.learning_functions);
    print_self_test(firmware_, name_, text_);
    return text_.take();
  }

 private:
  bool is_learning() const { return firmware_.learning_bytes > 0; }

  void print_beginning() {
    std::set<std::string> headers{"run.h", "self_test.h"};
    for (const Layer& layer : firmware_.layers) {
      for (const Kernel& kernel : layer.kernels)
        headers.insert(kernel.headers.begin(), kernel.headers.end());
    }
    text_.line("// Exported by dunnock. See {0}.h.\n\n#include \"{0}.h\"\n", name_);
    for (const std::string& header : headers) text_.line("#include \"dunnock/{}\"", header);
    text_.line(R"(
#ifndef {1}_ARENA_ATTRIBUTE
#define {1}_ARENA_ATTRIBUTE
#endif
uint8_t {0}_arena[{1}_ARENA_BYTES] __attribute__((aligned(4))) {1}_ARENA_ATTRIBUTE;

// A layer is described in full, whatever its kernel asks of it.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wunused-const-variable"
#pragma clang diagnostic ignored "-Wunused-function"
#endif

namespace {{

using namespace dunnock::firmware;
using User = Callbacks<{2}>;

struct Arena {{
  static DUNNOCK_INLINE uint8_t* bytes() {{ return {0}_arena; }}
}};
)",
               name_, upper_case(name_),
               firmware_.target.input_by_rows ? element_type(graph_.inputs[0]) : "void");
  }

  std::string element_type(ValueId id) const { return c_type(graph_[id].encoding.dtype); }
  const Place& place_of(ValueId id) const {
    return firmware_.schedule.places[firmware_.tensor_of[id]];
  }

  std::string buffer_type(const Access& access) const {
    const Value& value = graph_[access.value];
    const int64_t offset = access.offset * static_cast<int64_t>(size_of(value.encoding.dtype));
    const int64_t stride = access.row_stride.value_or(row_length(value.shape));
    const std::string type = element_type(access.value);
    if (value.is_constant()) {
      return fmt::format("Buffer<const {}, Constant{}, {}, {}>", type, access.value, offset,
                         stride);
    }
    const Place& place = place_of(access.value);
    return fmt::format("Buffer<{}, Arena, {}, {}{}>", type, place.offset + offset, stride,
                       place.ring_rows > 0 ? fmt::format(", {}", place.ring_rows) : "");
  }

  void print_constant(ValueId id) {
    if (!graph_[id].is_constant() || !printed_constants_.insert(id).second) return;
    text_.array(array_of(fmt::format("constant_{}", id), *graph_[id].constant));
    text_.line(R"(struct Constant{0} {{
  static DUNNOCK_INLINE const uint8_t* bytes() {{ return as<uint8_t>(constant_{0}); }}
}};)",
               id);
  }

  void print_kernel(const Kernel& kernel, const std::string& suffix, const Stage& stage) {
    for (const Access& access : kernel.tensors) print_constant(access.value);
    std::vector<std::string> array_names;
    for (const Array& array : kernel.arrays) {
      const std::string own = array.name + "_" + suffix;
      array_names.push_back(arrays_.earlier(array, own).value_or(own));
      if (array_names.back() == own) text_.array(array, "_" + suffix);
    }
    text_.line("struct Layer{0} {{\n  using Self = Layer{0};", suffix);
    for (const Access& access : kernel.tensors) {
      text_.line("  using {} = {};", access.name, buffer_type(access));
    }
    for (const ScratchPart& part : kernel.scratch) {
      text_.line("  using {} = Buffer<{}, Arena, {}, 0>;", part.name, c_type(part.dtype),
                 stage.scratch_offset + part.offset);
    }
    if (kernel.lasting) {
      text_.line("  using Lasting = Buffer<uint8_t, Arena, {}, 0>;",
                 firmware_.lasting_offsets.at(kernel.lasting->owner));
    }
    for (const auto& [name, value] : kernel.constants) {
      text_.line("  static constexpr int32_t {} = {};", name, value);
    }
    for (const auto& [name, type] : kernel.types) text_.line("  using {} = {};", name, type);
    for (size_t i = 0; i < kernel.arrays.size(); ++i) {
      text_.line("  static DUNNOCK_INLINE const {}* {}() {{ return {}; }}",
                 kernel.arrays[i].element_type, kernel.arrays[i].name, array_names[i]);
    }
    text_.line("}};");
  }

  /// What the names of a kernel's struct and arrays end in.
  std::string kernel_suffix(int layer, size_t kernel) const {
    const std::vector<Kernel>& kernels = firmware_.layers[layer].kernels;
    if (!kernels[kernel].name.empty()) return kernels[kernel].name;
    return kernels.size() == 1 ? std::to_string(layer) : fmt::format("{}_{}", layer, kernel);
  }

  void print_calls(int index) {
    const Layer& layer = firmware_.layers[index];
    if (layer.piece > 0) {
      text_.line("  for (int32_t first = 0; first < {}; first += {}) {{", layer.channels,
                 layer.piece);
      text_.line("    const Rows channels = band_from<{}, {}>(first);", layer.piece,
                 layer.channels);
    }
    for (size_t i = 0; i < layer.kernels.size(); ++i) {
      text_.line("  {}{}<Layer{}>({});", layer.piece > 0 ? "  " : "", layer.kernels[i].function,
                 kernel_suffix(index, i), layer.piece > 0 ? "channels" : "rows");
    }
    if (layer.piece > 0) text_.line("  }}");
  }

  void print_layer(int index, const Stage& stage) {
    const Layer& layer = firmware_.layers[index];
    const Value& output = graph_[layer.output];
    text_.line("// {} {} gives {}.", layer.operation, c_string(layer.name),
               to_string(output.shape));
    for (size_t i = 0; i < layer.kernels.size(); ++i)
      print_kernel(layer.kernels[i], kernel_suffix(index, i), stage);

    const int64_t rows = layer.is_divisible ? row_count(output.shape) : 1;
    text_.line("DUNNOCK_NOINLINE void layer_{}(const User& user, int32_t row) {{", index);
    text_.line("  using Output = {};", buffer_type({.value = layer.output}));
    if (!layer.condition.empty()) text_.line("  if (!({})) return;", layer.condition);
    text_.line("  const Rows rows = band_from<{}, {}>(row);", std::min(stage.band, rows), rows);
    if (layer.kernels.empty()) text_.line("  user.read<Output>(rows);");
    print_calls(index);
    text_.line("  user.report<Output, {}>({}, rows);\n}}\n",
               layer.condition.empty() ? output.bytes() / rows : 0, index);
  }

  void print_turns(const Stage& stage) {
    if (stage.end_task - stage.first_task == 1) return;
    std::vector<std::string> turns;
    turns.reserve(stage.steps.size());
    for (const Step& step : stage.steps)
      turns.push_back(fmt::format("{{{}, {}}}", step.task, step.first_row));
    text_.line("// The layers {} to {} take turns, and hand each other rows through rings.",
               stage.first_task, stage.end_task - 1);
    text_.line("const Turn<uint{}_t> turns_{}[] = {{", 4 * turn_bytes(stage), stage.first_task);
    text_.list(turns);
    text_.line("}};\n");
  }

  void print_stage(const Stage& stage) {
    const int first = stage.first_task;
    if (stage.end_task - first > 1) {
      text_.line("  for (const auto& turn : turns_{}) {{", first);
      text_.line(
          "    const auto row = static_cast<int32_t>(turn.row);\n    switch (turn.layer) {{");
      for (int layer = first; layer < stage.end_task; ++layer) {
        text_.line("      {}: layer_{}(user, row); break;",
                   layer + 1 < stage.end_task ? fmt::format("case {}", layer) : "default", layer);
      }
      text_.line("    }}\n  }}");
    } else if (stage.steps.size() == 1) {
      text_.line("  layer_{}(user, 0);", first);
    } else {
      const int64_t from = stage.steps.front().first_row;
      const int64_t to = stage.steps.back().first_row;
      text_.line("  for (int32_t row = {}; row {} {}; row {} {}) layer_{}(user, row);", from,
                 from < to ? "<=" : ">=", to, from < to ? "+=" : "-=", stage.band, first);
    }
  }

  void print_ports(std::string_view kind, std::string_view constness,
                   std::span<const ValueId> ids) {
    for (size_t i = 0; i < ids.size(); ++i) {
      text_.line("{0}{1}* {2}_{3}(void) {{ return as<{1}>({2}_arena + {4}); }}", constness,
                 element_type(ids[i]), name_, port_name(kind, i, ids.size()),
                 place_of(ids[i]).offset);
    }
    text_.line("{}void* {}_{}_at(int index) {{", constness, name_, kind);
    if (ids.empty()) text_.line("  static_cast<void>(index);");
    for (size_t i = 0; i < ids.size(); ++i) {
      text_.line("  if (index == {}) return {}_{}();", i, name_, port_name(kind, i, ids.size()));
    }
    text_.line("  return nullptr;\n}}\n");
  }

  void print_interface() {
    if (!firmware_.target.input_by_rows) print_ports("input", "", given_inputs(graph_));
    print_ports("output", "const ", given_outputs(graph_));
    if (firmware_.target.input_by_rows) {
      text_.line(
          R"(void {0}_run({0}_row_reader read_row, void* context) {{ run({{read_row, nullptr, context}}); }}
void {0}_run_observed({0}_row_reader read_row, {0}_observer observe, void* context) {{
  run({{read_row, observe, context}});
}}
)",
          name_);
    } else if (has_state(graph_)) {
      print_state_functions(firmware_, name_, text_);
    } else {
      text_.line(R"(void {0}_run(void) {{ run({{nullptr, nullptr, nullptr}}); }}
void {0}_run_observed({0}_observer observe, void* context) {{ run({{nullptr, observe, context}}); }}
)",
                 name_);
    }
  }

  void print_classes() {
    if (about_.classes.empty()) return;
    std::vector<std::string> names(about_.classes.size());
    std::ranges::transform(about_.classes, names.begin(), c_string);
    text_.line("const char* const {}_classes[] = {{", name_);
    text_.list(names);
    text_.line("}};\n");
  }

  /// As one array of characters, which a linker can drop. It may keep string literals.
  void print_layer_names() {
    text_.line("const char* {}_layer_name(int layer) {{", name_);
    text_.line("  if (layer < 0 || layer >= {}_LAYER_COUNT) return nullptr;", upper_case(name_));
    text_.line("  static const char names[] =");
    for (const Layer& layer : firmware_.layers) {
      text_.line("      {} \"\\0\"", c_string(layer.name.c_str()));
    }
    text_.line(R"(      ;
  const char* name = names;
  while (layer > 0) layer -= *name++ == '\0';
  return name;
}}
)");
  }

  const Firmware& firmware_;
  const Graph& graph_;
  const About& about_;
  std::string name_;
  SharedArrays arrays_;
  std::set<ValueId> printed_constants_;
  Text text_;
};

/// Adds the headers of firmware/ that a text includes, and those that they include.
void add_included(std::string_view text, std::string_view directive,
                  std::set<std::string>& headers) {
  for (size_t at = text.find(directive); at != std::string_view::npos;
       at = text.find(directive, at)) {
    at += directive.size();
    const std::string header(text.substr(at, text.find('"', at) - at));
    if (headers.insert(header).second)
      add_included(embedded_file("firmware/" + header), "\n#include \"", headers);
  }
}

}  // namespace

std::vector<SourceFile> print_firmware(const Firmware& firmware, const About& about) {
  const std::string stem = "src/" + identifier_for(about.name);
  std::vector<SourceFile> files{{stem + ".h", print_header(firmware, about)},
                                {stem + ".cpp", SourcePrinter(firmware, about).print()}};
  std::set<std::string> headers;
  add_included(files.back().text, "\n#include \"dunnock/", headers);
  for (const std::string& header : headers) {
    files.push_back({"src/dunnock/" + header, std::string(embedded_file("firmware/" + header))});
  }
  return files;
}

}  // namespace dunnock::mcu
