// ONNX's own test cases, for every operator that we import. skipped_cases.txt lists the exceptions.
#include <fnmatch.h>
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>

#include "core/files.h"
#include "cpu/engine.h"
#include "formats/onnx/import.h"
#include "formats/onnx/onnx_node.h"
#include "graph/reference.h"
#include "passes/pipeline.h"
#include "tests/support/shared.h"

namespace dunnock::testing {
namespace {

namespace fs = std::filesystem;

/// Debian's libonnx-testdata, unless the environment names another copy.
fs::path conformance_root() {
  const char* other = std::getenv("ONNX_TESTDATA");
  return other != nullptr ? other : "/usr/share/libonnx-testdata/data";
}

/// Whether the cases are the 932 of release 1.12. Those of another may be refused without a
/// listing.
bool is_listed_release() {
  return std::distance(fs::directory_iterator(conformance_root() / "node"), {}) == 932;
}

onnx::ModelProto model_of_case(const std::string& name) {
  onnx::ExternalData none;
  onnx::ModelProto model =
      onnx::decode_model(read_file(conformance_root() / name / "model.onnx"), none);
  // Many cases are stamped with the opset in which their operator last changed.
  model.opset = std::max<int64_t>(model.opset, 7);
  return model;
}

Graph imported(const onnx::ModelProto& model) {
  const ModelSource source = onnx::source_of(std::make_shared<const onnx::ModelProto>(model));
  std::optional<Graph> graph = import_source(source).graph;
  if (!graph) source.refuse_free_sizes();
  return std::move(*graph);
}

std::vector<std::string> cases_of_our_operators() {
  std::vector<std::string> names;
  for (const std::string suite : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    std::error_code absent;
    for (const auto& folder : fs::directory_iterator(conformance_root() / suite, absent)) {
      const std::string name = suite + "/" + folder.path().filename().string();
      const std::vector<onnx::NodeProto> nodes = model_of_case(name).nodes;
      const auto is_ours = [](const onnx::NodeProto& node) {
        return onnx::find_importer(onnx::qualified_type(node)) != nullptr;
      };
      if (std::all_of(nodes.begin(), nodes.end(), is_ours)) names.push_back(name);
    }
  }
  std::sort(names.begin(), names.end());
  return names;
}

/// The reason under which skipped_cases.txt lists the case.
std::optional<std::string> reason_to_skip(const std::string& name) {
  std::ifstream list(source_path() / "tests/formats/skipped_cases.txt");
  std::string reason;
  for (std::string line; std::getline(list, line);) {
    if (!line.starts_with("  ")) {
      reason = line;
    } else if (fnmatch(line.c_str() + 2, name.c_str(), 0) == 0) {
      return reason;
    }
  }
  return std::nullopt;
}

class ConformanceCase {
 public:
  explicit ConformanceCase(const std::string& name)
      : folder_(conformance_root() / name / "test_data_set_0"), model_(model_of_case(name)) {
    for (const onnx::TensorProto& weights : model_.initializers) {
      std::erase_if(model_.inputs, [&](const auto& input) { return input.name == weights.name; });
    }
    // Their other outputs serve training, and are refused.
    for (const std::string_view type : {"Dropout", "LayerNormalization"}) {
      if (model_.nodes.size() == 1 && model_.nodes[0].type == type) model_.outputs.resize(1);
    }
  }

  /// The model with ever more of its last inputs bound as initializers, in each form that imports.
  /// Only integers, and operators that we fold, may need all of them bound.
  std::vector<Graph> imports() const {
    std::vector<Graph> graphs;
    onnx::ModelProto model = model_;
    for (const onnx::ValueInfoProto& info : model.inputs) onnx::dtype_of_code(info.type_code);
    while (true) {
      const bool is_last_form = model.inputs.size() <= (graphs.empty() && may_be_folded() ? 0 : 1);
      try {
        graphs.push_back(imported(model));
      } catch (const Error&) {
        if (is_last_form) throw;
      }
      if (is_last_form || (!graphs.empty() && model.inputs.size() == 1)) return graphs;
      onnx::TensorProto& bound =
          model.initializers.emplace_back(stored("input", model.inputs.size() - 1));
      bound.name = model.inputs.back().name;
      model.inputs.pop_back();
    }
  }

  std::vector<Tensor> tensors(std::string_view kind, size_t count) const {
    std::vector<Tensor> all;
    for (size_t i = 0; i < count; ++i) all.push_back(*stored(kind, i).tensor);
    return all;
  }

 private:
  bool may_be_folded() const {
    const auto is_folded = [](const onnx::NodeProto& node) {
      const onnx::Importers folded = onnx::folding_importers();
      // Only constants may be quantized by channel.
      return node.type == "QuantizeLinear" ||
             std::any_of(folded.begin(), folded.end(),
                         [&](auto& entry) { return entry.first == node.type; });
    };
    return model_.inputs.empty() || model_.inputs[0].type_code != onnx::code_of(DType::kFloat32) ||
           is_folded(model_.nodes[0]);
  }

  onnx::TensorProto stored(std::string_view kind, size_t index) const {
    onnx::ExternalData none;
    return onnx::decode_tensor(read_file(folder_ / fmt::format("{}_{}.pb", kind, index)), none);
  }

  fs::path folder_;
  onnx::ModelProto model_;
};

/// Integers are equal. Floats are within the relative tolerance of ONNX's own runner.
::testing::AssertionResult conform(const std::vector<Tensor>& expected,
                                   const std::vector<Tensor>& actual) {
  for (size_t output = 0; output < expected.size(); ++output) {
    const Tensor& want = expected[output];
    const Tensor& have = actual[output];
    if (want.dtype() != have.dtype() || want.shape() != have.shape()) {
      return ::testing::AssertionFailure()
             << "output " << output << " is " << name_of(have.dtype()) << to_string(have.shape())
             << ", not " << name_of(want.dtype()) << to_string(want.shape());
    }
    const bool is_float = want.dtype() == DType::kFloat32 || want.dtype() == DType::kFloat16;
    for (int64_t i = 0; i < want.size(); ++i) {
      const double a = want.get(i);
      const double b = have.get(i);
      if (a == b || (std::isnan(a) && std::isnan(b)) ||
          (is_float && std::abs(a - b) <= 1e-5 + 1e-3 * std::abs(a)))
        continue;
      return ::testing::AssertionFailure()
             << "output " << output << " has " << b << " at " << i << ", not " << a;
    }
  }
  return ::testing::AssertionSuccess();
}

class Conformance : public ::testing::TestWithParam<std::string> {};

TEST_P(Conformance, GivesTheExpectedOutputs) {
  const std::optional<std::string> reason = reason_to_skip(GetParam());
  const ConformanceCase test(GetParam());
  std::vector<Graph> graphs;
  try {
    graphs = test.imports();
  } catch (const Error& error) {
    ASSERT_TRUE(reason || !is_listed_release()) << error.what();
    GTEST_SKIP() << reason.value_or(error.what());
  }
  if (reason) {
    ASSERT_FALSE(reason->starts_with("Refused")) << "the case imports, and need not be skipped";
    GTEST_SKIP() << *reason;
  }
  for (Graph& graph : graphs) {
    const std::vector<Tensor> inputs = test.tensors("input", graph.inputs.size());
    const std::vector<Tensor> expected = test.tensors("output", graph.outputs.size());
    if (graph.has_free_batch) graph = with_batch(graph, inputs[0].shape()[0]);
    EXPECT_TRUE(conform(expected, run_reference(graph, inputs))) << "in the reference";
    EXPECT_TRUE(conform(expected, cpu::Engine(optimize(normalize(graph))).run(inputs)))
        << "in the engine";
  }
}

INSTANTIATE_TEST_SUITE_P(Onnx, Conformance, ::testing::ValuesIn(cases_of_our_operators()),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::replace_if(
                               name.begin(), name.end(),
                               [](char c) { return std::isalnum(c) == 0; }, '_');
                           return name;
                         });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Conformance);

TEST(ConformanceSuite, IsInstalled) {
  if (!fs::exists(conformance_root())) GTEST_SKIP() << "needs the package libonnx-testdata";
  EXPECT_GT(cases_of_our_operators().size(), 500);
}

}  // namespace
}  // namespace dunnock::testing
