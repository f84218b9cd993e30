#include "workflows/quantize/layer_inputs.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/random.h"
#include "graph/state.h"

namespace dunnock {
namespace {

/// A layer with more pixels or tokens than this in all samples is measured on a share of them.
constexpr int64_t kMeasuredRows = 4096;
constexpr int64_t kRowsInProduct = 128;

/// X'X for kRowsInProduct rows, on the engine's kernels.
class GramProducts {
 public:
  explicit GramProducts(const cpu::EngineOptions& options) : options_(options) {}

  /// Valid until the next call.
  std::span<const float> of(const Tensor& rows) {
    auto found = engines_.find(rows.shape());
    if (found == engines_.end()) {
      Graph graph;
      const ValueId x = graph.add_input("rows", rows.shape());
      const ValueId columns = graph.add_node("columns", Transpose{{1, 0}}, {x});
      graph.outputs = {graph.add_node("products", MatMul{}, {columns, x})};
      found = engines_.try_emplace(rows.shape(), std::move(graph), options_).first;
    }
    found->second.run({&rows, 1}, outputs_);
    return outputs_[0].values<float>();
  }

 private:
  cpu::EngineOptions options_;
  std::map<Shape, cpu::Engine> engines_;
  std::vector<Tensor> outputs_;
};

/// Sums a layer's rows of input and their products. The first row is taken from all, so that a
/// large mean does not drown the variance.
class InputMeter {
 public:
  InputMeter(const Graph& graph, const Node& node, GramProducts& products)
      : conv_(node.as<Conv>()),
        products_(products),
        spans_(block_spans(graph[node.inputs[1]].shape)),
        output_shape_(graph[node.output].shape),
        row_(graph[node.inputs[1]].size() / output_shape_.back()) {
    for (BlockSpan& span : spans_) {
      span.means.resize(span.size);
      span.covariance.resize(span.size * span.size);
      waiting_.emplace_back(DType::kFloat32, Shape{kRowsInProduct, span.size});
    }
  }

  /// Takes one row from each of up to `count` even parts of the input.
  void add(const Tensor& input, int64_t count, Random& random) {
    const int64_t rows = element_count(output_shape_) / output_shape_.back();
    count = std::min(count, rows);
    for (int64_t part = 0; part < count; ++part) {
      read_row(input, random.integer(rows * part / count, rows * (part + 1) / count - 1));
      if (origin_.empty()) origin_ = row_;
      for (size_t i = 0; i < spans_.size(); ++i) {
        float* to = &waiting_[i].values<float>()[rows_ % kRowsInProduct * spans_[i].size];
        for (const WeightBlock& block : spans_[i].blocks) {
          to = std::transform(&row_[block.first], row_.data() + block.first + block.size,
                              &origin_[block.first], to, std::minus());
        }
      }
      if (++rows_ % kRowsInProduct == 0) add_waiting_rows();
    }
  }

  std::vector<BlockSpan> finish() && {
    if (rows_ % kRowsInProduct != 0) add_waiting_rows();
    const float share = 1 / static_cast<float>(rows_);
    for (BlockSpan& span : spans_) {
      for (float& mean : span.means) mean *= share;
      float* entry = span.covariance.data();
      for (const float row_mean : span.means) {
        for (const float mean : span.means) {
          *entry = *entry * share - row_mean * mean;
          ++entry;
        }
      }
      float* mean = span.means.data();
      for (const WeightBlock& block : span.blocks)
        mean = std::transform(mean, mean + block.size, &origin_[block.first], mean, std::plus());
      // Inputs that overflow say nothing about the weights.
      const bool is_finite =
          std::ranges::all_of(span.covariance, [](float x) { return std::isfinite(x); });
      span.samples = is_finite ? rows_ : 0;
    }
    return std::move(spans_);
  }

 private:
  void read_row(const Tensor& input, int64_t row) {
    const float* values = input.values<float>().data();
    if (conv_ == nullptr) {
      std::copy_n(values + row * std::ssize(row_), row_.size(), row_.begin());
      return;
    }
    const ImageShape image = ImageShape::of(input.shape());
    const ImageShape output = ImageShape::of(output_shape_);
    const int64_t sample = row / output.width / output.height;
    std::ranges::fill(row_, 0);
    conv_->window.for_each_tap(image, row / output.width % output.height, row % output.width,
                               [&](int64_t tap, int64_t y, int64_t x) {
                                 std::copy_n(values + image.index(sample, y, x, 0), image.channels,
                                             &row_[tap * image.channels]);
                               });
  }

  void add_waiting_rows() {
    for (size_t i = 0; i < spans_.size(); ++i) {
      BlockSpan& span = spans_[i];
      std::ranges::transform(span.covariance, products_.of(waiting_[i]), span.covariance.begin(),
                             std::plus());
      const std::span<float> rows = waiting_[i].values<float>();
      for (int64_t row = 0; row < kRowsInProduct; ++row)
        std::ranges::transform(span.means, rows.subspan(row * span.size), span.means.begin(),
                               std::plus());
      std::ranges::fill(rows, 0);
    }
  }

  const Conv* conv_;
  GramProducts& products_;
  std::vector<BlockSpan> spans_;
  Shape output_shape_;
  std::vector<float> row_;
  std::vector<float> origin_;
  /// For each span, rows that are not yet in its sums.
  std::vector<Tensor> waiting_;
  int64_t rows_ = 0;
};

}  // namespace

std::map<int, std::vector<BlockSpan>> measure_layer_inputs(const Graph& graph,
                                                           const std::vector<int>& nodes,
                                                           const Samples& samples,
                                                           const cpu::EngineOptions& options,
                                                           const Progress& progress) {
  if (nodes.empty() || samples.size() == 0) return {};
  GramProducts products(options);
  Graph exposed = graph;
  exposed.outputs.clear();
  std::map<ValueId, size_t> places;
  std::map<int, InputMeter> meters;
  for (const int index : nodes) {
    const ValueId input = graph.nodes[index].inputs[0];
    meters.try_emplace(index, graph, graph.nodes[index], products);
    if (places.try_emplace(input, places.size()).second)
      exposed.outputs.push_back(exposed.add_node(graph[input].name + "/seen", Identity{}, {input}));
  }
  const cpu::Engine engine(std::move(exposed), options);
  Random random(0);
  std::vector<Tensor> seen;
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    engine.run(with_first_state(graph, samples.read(sample)), seen);
    for (auto& [index, meter] : meters) {
      meter.add(seen[places[graph.nodes[index].inputs[0]]], ceil_div(kMeasuredRows, samples.size()),
                random);
    }
    if (progress) progress("calibrating", sample + 1, samples.size());
  }
  std::map<int, std::vector<BlockSpan>> spans;
  for (auto& [index, meter] : meters) spans[index] = std::move(meter).finish();
  return spans;
}

}  // namespace dunnock
