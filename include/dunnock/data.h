#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/preprocessing.h"
#include "dunnock/progress.h"
#include "dunnock/tensor.h"
#include "dunnock/tensor_info.h"

namespace dunnock {

/// Data as it is stored, before it meets a model. Copies share their contents.
class Dataset {
 public:
  /// Opens a folder or archive laid out as [train|test/]CLASS/FILE or flat, an .npz with `x` and
  /// perhaps `y`, a CSV table, or a single sample's file. Samples are not decoded yet.
  static Dataset open(const std::filesystem::path& path);
  /// All that the paths hold, in their order, whatever folders it is in.
  static Dataset unlabelled(const std::vector<std::filesystem::path>& paths);
  /// Samples along axis 0 of `x`, with class indices in `y`.
  static Dataset from_tensors(Tensor x, std::optional<Tensor> y = std::nullopt);
  /// As an .npz: one tensor for each input of the model, by name, and perhaps `y`.
  static Dataset from_tensors(std::map<std::string, Tensor> tensors);

  /// For dunnock's own workflows.
  struct Contents;
  const Contents& contents() const { return *contents_; }

 private:
  friend class Samples;
  explicit Dataset(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const Contents> contents_;
};

struct Split;

/// A data set as inputs for one model. A sample is decoded each time it is read and never kept.
/// Copies share their contents, and several threads may read at once.
class Samples {
 public:
  /// Refuses data that cannot fit the inputs, and asks for preprocessing that is needed but unsaid.
  Samples(const Dataset& data, std::vector<TensorInfo> inputs, Preprocessing preprocessing);

  int64_t size() const { return std::ssize(chosen_); }

  /// One tensor for each input, of its type and shape. A refusal names the sample.
  std::vector<Tensor> read(int64_t index) const;
  /// Its file and, in a file of several samples, its place: "walk/03.csv[2]".
  std::string name(int64_t index) const;

  /// The data set's path.
  const std::string& origin() const;
  /// What the user should be told, such as which files were left out.
  const std::vector<std::string>& notes() const;

  bool has_labels() const { return !classes().empty(); }
  /// The data's own classes in sorted order, over all its splits.
  const std::vector<std::string>& classes() const;
  /// An index into classes().
  int label(int64_t index) const;
  /// Its row of an array `y`, or its label as a number. Refuses a sample that has neither.
  std::vector<float> targets(int64_t index) const;
  /// For an image file, the axis of the input that runs from left to right.
  std::optional<size_t> width_axis(int64_t index) const;

  /// What to store in a model that was fitted to these samples.
  const Preprocessing& preprocessing() const;

  /// The test split, or everything if there is only one split.
  Samples test() const;
  /// The train and test splits. If there is only one, a seeded and stratified share of its files is
  /// held out, so that windows of one recording stay together.
  Split split(uint64_t seed = 0, double share = 0.2) const;
  /// At most `count` of the samples: a seeded choice that keeps the classes' proportions.
  Samples choose(int64_t count, uint64_t seed = 0) const;

  struct Contents;

 private:
  template <typename Predicate>
  Samples where(Predicate&& is_kept) const;

  std::shared_ptr<const Contents> contents_;
  std::vector<int64_t> chosen_;
};

struct Split {
  /// Never empty.
  Samples fit;
  /// Shares no file with `fit`, and is empty if the data is a single sample or recording.
  Samples score;
  /// Whether `score` was held out of the only split. Users should be told.
  bool is_held_out = false;
};

}  // namespace dunnock
