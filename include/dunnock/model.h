#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/isa.h"
#include "dunnock/preprocessing.h"
#include "dunnock/progress.h"
#include "dunnock/tensor.h"
#include "dunnock/tensor_info.h"
#include "dunnock/tensor_view.h"

namespace dunnock {

using NamedTensors = std::map<std::string, Tensor>;

constexpr int kMostThreads = 1024;

struct RunOptions {
  /// The most to use. Work too small to gain from them stays on the calling thread.
  int threads = 1;
  /// By default, the fastest that this machine has.
  std::optional<Isa> isa;
};

/// One of available_isas(), by its name in any letter case. Throws Error for another name.
Isa isa_named(std::string_view name);

/// Values for the sizes that a model's file leaves free, such as a height or a sequence's length.
struct InputSizes {
  /// Whole shapes, by the names of inputs. The name may be empty if the model has one input.
  std::map<std::string, Shape> shapes;
  /// Single sizes, by the names that the file gives them.
  std::map<std::string, int64_t> dims;
};

class ModelState;

/// A network that never changes. Copies are cheap and share their weights and compiled kernels,
/// and any number of threads may use one at once. Refusals throw Error.
class Model {
 public:
  /// Reads an ONNX or TFLite file.
  static Model load(const std::filesystem::path& path, const RunOptions& options = {});
  /// The same for the contents of a file that keeps no weights in another.
  static Model from_bytes(std::string_view bytes, const RunOptions& options = {});
  /// Writes one self-contained ONNX file, whole or not at all.
  void save(const std::filesystem::path& path) const;
  /// The bytes that save() writes.
  std::string to_onnx() const;

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  /// Axis 0 may hold any number of samples, if the model leaves it free or has 1 there. The first
  /// run compiles the model.
  std::vector<Tensor> run(std::span<const Tensor> inputs) const;
  NamedTensors run(const NamedTensors& inputs) const;
  /// For a model with one input and one output.
  Tensor run(const Tensor& input) const;
  /// Reuses `outputs`, so that a second run at one batch size allocates nothing.
  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs) const;
  /// Reads the inputs where they lie, which must not be in `outputs`. `progress` hears of a long
  /// batch of independent samples.
  void run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
           const Progress& progress = {}) const;

  /// Whether the file leaves a size other than the batch free. run() takes such sizes from its
  /// inputs, and keeps a compiled plan for each. Saving and exporting need with_sizes() first.
  bool has_free_sizes() const;
  /// The model with its free sizes fixed. A free batch stays free.
  Model with_sizes(const InputSizes& sizes) const;

  const RunOptions& options() const;
  Model with_options(const RunOptions& options) const;

  /// How a sample becomes an input, and what the outputs are called. It is saved with the model.
  Preprocessing preprocessing() const;
  Model with_preprocessing(const Preprocessing& preprocessing) const;

  /// For dunnock's own workflows.
  explicit Model(std::shared_ptr<const ModelState> state) : state_(std::move(state)) {}
  const ModelState& state() const { return *state_; }

 private:
  std::shared_ptr<const ModelState> state_;
};

}  // namespace dunnock
