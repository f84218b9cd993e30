#include "passes/quantizer/patches.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/quantizer/error_feedback.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

/// The work grows with the square of a row's size, and the errors of long rows cancel by
/// themselves.
constexpr int64_t kLongestRow = 160;
constexpr int64_t kPatchesForEachWeight = 8;
constexpr int64_t kLeastPatches = 256;
/// The groups of a depthwise layer that share a line of the cache.
constexpr int64_t kGroupsAtOnce = 16;

/// A Dense reads its rows as the pixels of a pointwise Conv.
ImageShape image_of(const Value& value, const Node& node) {
  if (node.is<Conv>()) return ImageShape::of(value.shape);
  return {1, 1, value.size() / value.shape.back(), value.shape.back()};
}

/// Adds the lower triangle of the products of centred rows, four of which share each load and
/// store.
void add_products(std::span<const float> rows, int64_t size, std::span<float> sums) {
  for (size_t first = 0; first < rows.size(); first += 4 * size) {
    const float* a = &rows[first];
    const float* b = a + size;
    const float* c = b + size;
    const float* d = c + size;
    for (int64_t i = 0; i < size; ++i) {
      float* __restrict row = &sums[i * size];
      for (int64_t j = 0; j <= i; ++j)
        row[j] += a[i] * a[j] + b[i] * b[j] + c[i] * c[j] + d[i] * d[j];
    }
  }
}

}  // namespace

Patches::Patches(const Graph& graph, const Node& node, int64_t inputs)
    : window_(node.is<Conv>() ? node.as<Conv>()->window : Window{}),
      input_(image_of(graph[node.inputs[0]], node)),
      output_(image_of(graph[node.output], node)),
      depth_(graph[node.inputs[1]].shape.back()),
      row_size_(window_.taps() * depth_),
      groups_(input_.channels / depth_),
      taken_from_each_(
          ceil_div(std::max(kLeastPatches, kPatchesForEachWeight * row_size_), inputs)) {
  taken_from_each_ = std::min(taken_from_each_, output_.batch * output_.height * output_.width);
  patches_.reserve(inputs * taken_from_each_ * row_size_ * groups_);
}

bool Patches::are_worth_it(const Graph& graph, const Node& node) {
  if (!has_weights(node) || !is_float32(graph[node.output]) || graph[node.output].size() == 0)
    return false;
  const Value& weights = graph[node.inputs[1]];
  const int64_t row_size = weights.size() / weights.shape[0];
  return !weights.is_quantized() && row_size > 1 && row_size <= kLongestRow;
}

void Patches::add(const ReadPixels& read) {
  const int64_t pixels = output_.batch * output_.height * output_.width;
  const int64_t count = taken_from_each_;
  for (int64_t i = 0; i < count; ++i)
    take(read, random_.integer(pixels * i / count, pixels * (i + 1) / count - 1));
}

void Patches::take(const ReadPixels& read, int64_t pixel) {
  const int64_t channels = input_.channels;
  const size_t start = patches_.size();
  patches_.resize(start + window_.taps() * channels);
  const int64_t line = pixel / output_.width;
  window_.for_each_tap(input_, line % output_.height, pixel % output_.width,
                       [&](int64_t tap, int64_t y, int64_t x) {
                         read(input_.index(line / output_.height, y, x, 0) / channels, 1,
                              &patches_[start + tap * channels]);
                       });
}

void Patches::finish() {
  const int64_t patch_size = row_size_ * groups_;
  const int64_t count = std::ssize(patches_) / patch_size;
  const float share = 1 / static_cast<float>(count);
  std::vector<float> means(patch_size);
  for (int64_t patch = 0; patch < count; ++patch) {
    for (int64_t i = 0; i < patch_size; ++i) means[i] += patches_[patch * patch_size + i] * share;
  }

  const int64_t matrix_size = row_size_ * row_size_;
  const int64_t rows_size = round_up(count, 4) * row_size_;
  factors_.resize(groups_ * matrix_size);
  std::vector<float> rows(std::min(groups_, kGroupsAtOnce) * rows_size);
  for (int64_t first = 0; first < groups_; first += kGroupsAtOnce) {
    const int64_t groups = std::min(kGroupsAtOnce, groups_ - first);
    float* centred = rows.data();
    for (int64_t patch = 0; patch < count; ++patch) {
      for (int64_t tap = first * depth_; tap < patch_size; tap += input_.channels) {
        for (int64_t i = tap; i < tap + depth_; ++i, ++centred) {
          for (int64_t group = 0, at = i; group < groups; ++group, at += depth_)
            centred[group * rows_size] = patches_[patch * patch_size + at] - means[at];
        }
      }
    }
    for (int64_t group = 0; group < groups; ++group) {
      const auto matrix = std::span(factors_).subspan((first + group) * matrix_size, matrix_size);
      add_products(std::span(rows).subspan(group * rows_size, rows_size), row_size_, matrix);
      factor_covariance(matrix, row_size_, count);
    }
  }
  patches_ = std::vector<float>();
  if (!std::isfinite(std::accumulate(factors_.begin(), factors_.end(), 0.0))) factors_.clear();
}

std::span<const float> Patches::factors_for_row(int64_t row) const {
  if (factors_.empty()) return {};
  const int64_t group = row / (output_.channels / groups_);
  return std::span(factors_).subspan(group * row_size_ * row_size_, row_size_ * row_size_);
}

}  // namespace dunnock
