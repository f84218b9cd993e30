#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/data.h"
#include "dunnock/model.h"
#include "dunnock/target.h"

namespace dunnock {

struct VerifyOptions {
  /// Without data, inputs are generated.
  std::optional<Samples> data;
  /// How many inputs to generate, or to choose from the data.
  int64_t samples = 4;
  uint64_t seed = 0;
  /// Checks its firmware on an emulated board, in place of the host's kernels.
  std::optional<Target> target;
  Progress progress;
};

/// What an operator's result is held to.
enum class Guarantee : uint8_t {
  /// The bytes that real arithmetic defines.
  kExact,
  /// The bytes of one integer algorithm, which is itself within one step of the real result.
  kAlgorithm,
  /// A float result, within a tolerance.
  kTolerance
};

enum class Check : uint8_t {
  /// The operator compiled by itself, on the samples and on inputs that span every code.
  kAlone,
  /// Each tensor that the model's plan writes, given what the plan fed its kernel.
  kInPlan,
  /// Both sides of every point at which the output code changes.
  kBoundaries,
  /// All 256 inputs, or all 65,536 pairs.
  kAllInputs,
  /// An integer algorithm against real arithmetic.
  kRealResult,
  /// The model's outputs.
  kWholeModel
};

/// "exact", "algorithm" or "tolerance".
std::string_view name_of(Guarantee guarantee);
/// "alone", "in_plan", "boundaries", "all_inputs", "real_result" or "whole_model".
std::string_view name_of(Check check);

/// Summed over samples and back ends.
struct Tally {
  int64_t values_checked = 0;
  int64_t mismatches = 0;
};

struct VerifiedOperator {
  /// The short name that inspect() gives it, and the model's own.
  std::string layer;
  std::string name;
  /// With its attributes.
  std::string op;
  Shape shape;
  Guarantee guarantee = Guarantee::kExact;
  /// If the plan never writes this result whole, the layer through whose result it is checked.
  std::string fused_into;
  std::map<Check, Tally> checks;
  Tally total;
};

struct Mismatch {
  /// As in VerifiedOperator. For the whole model, only `name` is set: that of the output.
  std::string layer;
  std::string name;
  std::string op;
  /// Layers that ran in the same kernel call before this one. The fault may be in any of them.
  std::vector<std::string> fused_with;
  Check check = Check::kAlone;
  std::string backend;
  /// What was fed: "sample 2", "the sum 7984" or "the inputs -3 and 17".
  std::string input;
  /// The place in the result. For the boundaries of sums, the channel.
  Shape element;
  double expected = 0;
  double actual = 0;
};

struct VerifyReport {
  /// The instruction sets or targets that ran.
  std::vector<std::string> backends;
  int64_t samples = 0;
  uint64_t seed = 0;
  std::vector<VerifiedOperator> operators;
  Tally whole_model;

  int64_t values_checked = 0;
  int64_t mismatches = 0;
  /// In the earliest operator that has one.
  std::optional<Mismatch> first_mismatch;
};

/// Compares the model with the reference, on every instruction set that this machine runs or on
/// the options' target.
VerifyReport verify(const Model& model, const VerifyOptions& options = {});

/// The first mismatch in words: where it is, both values, and the seed. Empty if there is none.
std::string describe_mismatch(const VerifyReport& report);

/// What rounding activations costs in one layer. It says nothing of whether a kernel is right.
struct LayerError {
  std::string layer;
  std::string name;
  std::string op;
  /// Signal to noise, against this layer's real result on the same quantized inputs. Infinite if
  /// there is no error.
  double own_snr_db = 0;
  /// Against a run with the same weights in which no activation is rounded.
  double total_snr_db = 0;
  /// The share of real results that lie outside the range of the output's codes.
  double clipped_share = 0;
};

/// One entry for each layer with a quantized output.
std::vector<LayerError> quantization_error(const Model& model, const VerifyOptions& options = {});

/// Writes the inputs, weights, scales, attributes and expected output of each quantized operator,
/// for the first sample, as NN_LAYER.npz and NN_LAYER.h. Returns the files.
std::vector<std::filesystem::path> dump_test_vectors(const Model& model,
                                                     const std::filesystem::path& folder,
                                                     const VerifyOptions& options = {});

/// One int8 operator without a model.
struct OperatorSpec {
  /// "Conv", "Add", "MaxPool" and so on, in any letter case.
  std::string name;
  /// Of its inputs. Images are channels-last. Conv and Dense take the input's and the weights'.
  std::vector<Shape> shapes;
  /// By the names that a dump gives them.
  std::map<std::string, std::vector<double>> attributes;
};

/// A model of that operator, with seeded weights and with scales found from seeded inputs.
Model operator_model(const OperatorSpec& spec, uint64_t seed = 0);

}  // namespace dunnock
