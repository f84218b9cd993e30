// The generator's rarer paths. tests/device has its common ones, on random graphs and real models.

#include "mcu/firmware.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/folders.h"
#include "graph/reference.h"
#include "mcu/emulator/device.h"
#include "mcu/print/print.h"
#include "mcu/print/text.h"
#include "tests/support/case_builder.h"

namespace dunnock::mcu {
namespace {

using testing::Case;
using testing::CaseBuilder;

/// Builds an export with this machine's compiler, and returns what `main` prints.
std::string run_on_host(const Firmware& firmware, const std::string& main) {
  const TemporaryFolder folder;
  std::vector<SourceFile> files = print_firmware(firmware, {});
  files.push_back(
      {"main.cpp", "#include <stdio.h>\n#include \"src/model.cpp\"\nint main() {" + main + "}"});
  write_sources(folder.path(), files);
  const std::chrono::seconds limit(300);
  const ToolResult built =
      run_tool({"c++"},
               {"-std=c++11", "-Wall", "-Wextra", "-Werror", "-fsanitize=undefined",
                "-fsanitize-undefined-trap-on-error", "main.cpp", "-o", "main"},
               folder.path(), limit);
  if (!built.succeeded) return built.output;
  return run_tool({folder.path() / "main"}, {}, folder.path(), limit).output;
}

std::string self_test_on_host(const Firmware& firmware) {
  return run_on_host(firmware, R"(printf("%d", model_self_test());)");
}

/// Spoils the first weights of a layer of the portable core.
void corrupt(Layer& layer) {
  Tensor& weights = std::ranges::find(layer.kernels.at(0).arrays, "weights", &Array::name)->values;
  for (int64_t i = 0; i < 4; ++i) weights.set(i, -weights.get(i) + 1);
}

Graph chain_of_layers(int count, bool quantized) {
  CaseBuilder build(2, {.quantized = quantized});
  ValueId x = build.input({1, 6, 6, 4});
  for (int i = 0; i < count; ++i) x = build.conv(x, 4);
  return build.finish({x}).graph;
}

TEST(SelfTest, NamesTheFirstWrongLayer) {
  for (const bool quantized : {true, false}) {
    Firmware firmware = plan_firmware(chain_of_layers(12, quantized), {});
    EXPECT_EQ(self_test_on_host(firmware), "-1");
    corrupt(firmware.layers[7]);
    EXPECT_EQ(self_test_on_host(firmware), "7");
  }
}

TEST(PortableCore, RunsNetworksOnTheHostWithNoUndefinedBehaviour) {
  for (const uint64_t seed : {3, 4}) {
    const Case test = testing::random_network(seed, {.max_elements = 3000});
    EXPECT_EQ(self_test_on_host(plan_firmware(test.graph, {})), "-1") << "seed " << seed;
  }
}

TEST(Header, QuantizesAsTheHostDoes) {
  Graph graph;
  const Encoding encoding = Encoding::int8(0.25F, -3);
  graph.outputs = {graph.add_node("y", Unary{Unary::kNeg}, {graph.add_input("x", {1}, encoding)})};
  std::string main;
  std::string expected;
  for (const float value :
       {0.125F, 0.375F, 0.38F, -0.125F, -0.375F, -0.63F, 1e9F, -INFINITY, NAN}) {
    main += fmt::format(R"(printf("%d ", model_quantize_input({}));)", c_float(value));
    expected += fmt::format("{} ", encoding.code_of_float(value));
  }
  EXPECT_EQ(run_on_host(plan_firmware(graph, {}), main), expected);
}

/// 3x3 convolutions side by side, whose inputs and outputs have a scale of 1. So the scales of
/// their weights are their multipliers.
class RareLayers {
 public:
  void add(const std::vector<float>& multipliers, bool is_depthwise,
           int32_t weight_zero_point = 0) {
    const auto channels = std::ssize(multipliers);
    const Encoding unit = Encoding::int8(1, 5);
    Tensor weights(DType::kInt8, {channels, 3, 3, is_depthwise ? 1 : channels});
    for (int8_t& weight : weights.values<int8_t>())
      weight = weight_zero_point + random_.integer(-1, 1);
    Tensor& image = inputs.emplace_back(DType::kInt8, Shape{1, 7, 7, channels});
    for (int8_t& code : image.values<int8_t>()) code = random_.integer(-20, 20);
    const std::vector<ValueId> operands = {
        graph.add_input("x", image.shape(), unit),
        graph.add_constant("w", weights,
                           {DType::kInt8, multipliers, std::vector(channels, weight_zero_point)}),
        graph.add_constant("b", Tensor(DType::kInt32, {channels}))};
    const Slide slide{3, 1, 1, 1, 1};
    graph.outputs.push_back(
        graph.add_node("y", Conv{{slide, slide}, is_depthwise ? channels : 1}, operands));
  }

  Graph graph;
  std::vector<Tensor> inputs;

 private:
  Random random_{1};
};

std::string type_in(const Kernel& kernel, std::string_view name) {
  const auto found =
      std::ranges::find(kernel.types, name, &std::pair<std::string, std::string>::first);
  return found == kernel.types.end() ? "" : found->second;
}

TEST(Firmware, RareLayersAreExactAndStayFastWhereTheyCan) {
  RareLayers layers;
  for (const bool is_depthwise : {false, true}) {
    layers.add({0.3123F, 1.7321F, 0.0123F, 23.456F, 0.1234F}, is_depthwise);
    layers.add({0.1234F, 0.5F, 0.0123F, 0.2345F, 0.0456F}, is_depthwise);
    layers.add({0.1234F, 0.2345F, 0.0123F, 0.2109F, 0.0456F}, is_depthwise, -23);
    layers.add({0.25F, 0.5F, 0.125F}, is_depthwise);
    layers.add({3e9F, 4e9F}, is_depthwise);
  }
  for (const char* target : {"cortex-m4", "cortex-m55"}) {
    const Device device(plan_firmware(layers.graph, {target}));
    for (const size_t first : {0, 5}) {
      const Layer* layer = &device.firmware().layers[first];
      for (const int fast : {0, 1, 2})
        EXPECT_NE(type_in(layer[fast].kernels[0], "Core"), "Portable");
      EXPECT_EQ(layer[1].kernels.back().function, "convolve_exact_channels");
      EXPECT_EQ(type_in(layer[3].kernels[0], "Finish"), "Rescaled<Self>");
      EXPECT_EQ(type_in(layer[4].kernels[0], "Finish"), "Searched<Self>");
    }
    EXPECT_TRUE(testing::agree(run_reference(layers.graph, layers.inputs),
                               device.run(layers.inputs).outputs))
        << target;
  }
}

TEST(Firmware, TakesRowsChannelsLastWhateverTheModelsLayout) {
  for (const Op& op : {Op(Transpose{{0, 2, 3, 1}}), Op(Reshape{{1, 8, 6, 3}})}) {
    CaseBuilder build(1, {});
    const ValueId input = build.input({1, 3, 8, 6});
    const ValueId image = build.node(op, {input}, {}, build.graph[input].encoding);
    const Graph graph = build.finish({build.conv(image, 4)}).graph;
    EXPECT_EQ(plan_firmware(graph, {}).graph.inputs, std::vector{input});
    EXPECT_EQ(plan_firmware(graph, {.input_by_rows = true}).graph.inputs, std::vector{image});
  }
}

TEST(Firmware, TurnsAChannelsFirstImageInItsOwnPlace) {
  CaseBuilder build(1, {});
  const ValueId image = build.moved(Transpose{{0, 2, 3, 1}}, {build.input({1, 3, 40, 37})});
  const Case test = build.finish({build.conv(image, 3)});
  const Device device(plan_firmware(test.graph, {"cortex-m7"}));
  EXPECT_LT(device.firmware().least_ram_bytes - device.firmware().stack_bytes, 3 * 44 * 37);
  EXPECT_TRUE(
      testing::agree(run_reference(test.graph, test.inputs), device.run(test.inputs).outputs));
}

TEST(Firmware, RefusesTensorsThatItCannotHold) {
  for (const auto& [shape, dtype] :
       {std::pair(Shape{4}, DType::kInt64), {{0}, DType::kFloat32}, {{1 << 25}, DType::kFloat32}}) {
    Graph graph;
    graph.outputs = {graph.add_node("y", Identity{}, {graph.add_input("x", shape, {dtype})})};
    EXPECT_THROW(plan_firmware(graph, {}), Error);
  }
}

TEST(Names, BecomeIdentifiersThatHideNoHeader) {
  EXPECT_EQ(identifier_for("My Model (v2).int8"), "my_model_v2_int8");
  EXPECT_EQ(identifier_for("3d"), "model_3d");
  EXPECT_EQ(identifier_for("\xff*/"), "model");
  EXPECT_EQ(identifier_for("Math!"), "model_math");
}

}  // namespace
}  // namespace dunnock::mcu
