// Plans the kernels of firmware/learning_forward.h.

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>

#include "graph/training/gradient_rules.h"
#include "mcu/kernels/finish.h"
#include "mcu/rescale.h"
#include "mcu/training/parts.h"

namespace dunnock::mcu {
namespace {

using training::Gradient;
using training::TrainedLayer;

firmware::DeltaForm delta_form(const training::Deltas& deltas) {
  return {static_cast<int32_t>(deltas.offset), deltas.element_bytes,
          static_cast<int32_t>(deltas.pending_offset), deltas.rule};
}

class LearningLayer {
 public:
  /// `trained` is null for a frozen layer.
  LearningLayer(LearningParts& parts, int index, const TrainedLayer* trained)
      : parts_(parts),
        graph_(parts.training.forward),
        index_(index),
        node_(graph_.nodes[index]),
        shape_(graph_, node_),
        trained_(trained) {
    if (node_.is<Dense>()) {
      shape_.input.height = shape_.output.height = row_count(graph_[node_.output].shape);
      shape_.input.width = shape_.output.width = shape_.input.width / shape_.input.height;
    }
    if (shape_.input.batch > 1 && shape_.window.y != Slide{})
      parts.note_obstacle(node_, "convolves a batch of images");
    describe();
  }

  /// If any layer has weights with zero points, all get the same code, which is then there once.
  void add(bool fits_formulas, bool has_zero_points) const {
    parts_.forms[index_] = form_;
    Kernel kernel = parts_.kernel("predict_layer", "learning_forward.h");
    kernel.name = forward_name(index_);
    kernel.tensors = {{"Input", node_.inputs[0]}, {"Output", node_.output}};
    kernel.scratch = {{"Work", DType::kUint8}};
    const training::Objective& objective = parts_.training.objective;
    const bool is_classifier = objective.loss == Loss::kCrossEntropy && shape_.pixels() == 1 &&
                               trained_ == &parts_.training.layers.front();
    kernel.constants = {
        {"kIsDepthwise", form_.window.is_depthwise()},
        {"kHasZeroPoints", has_zero_points},
        {"kMostClasses", is_classifier && graph_[objective.output].size() == form_.window.outputs
                             ? form_.window.outputs
                             : 0}};
    constexpr int64_t kZeroPointCodeBytes = 1200;
    if (has_zero_points && trained_ == &parts_.training.layers.front())
      kernel.code_bytes += kZeroPointCodeBytes;
    if (fits_formulas) {
      kernel.arrays = {form_array("form", form_), plain_weights(has_zero_points), choice()};
      add_formulas(kernel);
    }
    Lowering& lowering = parts_.additions.lowerings[node_.output] =
        fixed_lowering({{node_.inputs[0], shape_.window.y}}, true, {}, {std::move(kernel)});
    lowering.price = [form = form_](int64_t band) { return price(form, band); };
  }

 private:
  const Value& weights() const { return graph_[node_.inputs[1]]; }

  void describe() {
    const Encoding& output = graph_[node_.output].encoding;
    const CodeRange codes = output.codes(node_.clamp);
    form_ = {window_form(shape_.input, shape_.output, shape_.window, shape_.groups),
             graph_[node_.inputs[0]].encoding.zero_point(), output.zero_point(), codes.lowest,
             codes.highest};
    if (trained_ == nullptr) return;
    form_.is_trained = 1;
    form_.gradient = trained_->gradient;
    form_.bias_shift = trained_->bias_shift;
    form_.trained_inputs = static_cast<int32_t>(trained_->input_channels.size());
    form_.biases = delta_form(trained_->biases);
    form_.weights = delta_form(trained_->weights);
  }

  /// Each call makes the trained weights anew, and rounds its pixels up to whole tiles.
  static Price price(const firmware::LayerForm& form, int64_t band) {
    const firmware::WindowForm& window = form.window;
    const int64_t calls = ceil_div(window.y.output, band);
    const int64_t pixels =
        calls *
        round_up(std::min<int64_t>(band, window.y.output) * window.x.output, firmware::kLanes);
    const int64_t deltas = int64_t{form.trained_inputs} * window.taps() * window.group_outputs();
    return {pixels * window.outputs * (window.row_bytes() + 14) + calls * (300 + 14 * deltas),
            form.forward_bytes()};
  }

  Array plain_weights(bool has_zero_points) const {
    Tensor values = *weights().constant;
    int64_t length = shape_.depth();
    if (form_.window.is_depthwise()) {
      values.reshape({shape_.output.channels, shape_.window.taps()});
      values = transposed(values, {1, 0});
      length = shape_.output.channels;
    }
    const int64_t rows = values.size() / length;
    const Encoding& encoding = weights().encoding;
    std::vector<int8_t> padded;
    for (int64_t row = 0; row < rows; ++row) {
      std::ranges::copy(values.values<int8_t>().subspan(row * length, length),
                        std::back_inserter(padded));
      const int32_t zero = encoding.zero_point(row * shape_.output.channels / rows);
      padded.resize(round_up(padded.size(), 4), static_cast<int8_t>(zero));
    }
    for (int64_t channel = 0; has_zero_points && channel < shape_.output.channels; ++channel)
      padded.push_back(static_cast<int8_t>(encoding.zero_point(channel)));
    return array_of("weights", padded);
  }

  /// LearningLayer's trained_inputs and then its ranks.
  Array choice() const {
    std::vector<int32_t> words{0};
    if (form_.trained_inputs > 0) {
      const std::vector<int32_t>& channels = trained_->input_channels;
      words = channels;
      for (int32_t channel = 0; channel <= form_.window.inputs; ++channel)
        words.push_back(
            static_cast<int32_t>(std::ranges::lower_bound(channels, channel) - channels.begin()));
    }
    return array_of("choice", words);
  }

  void add_formulas(Kernel& kernel) const {
    const std::vector<Requantization> channels =
        trained_ != nullptr ? trained_requantizations(parts_.training, *trained_)
                            : channel_requantizations(graph_, node_);
    std::vector<firmware::Rescale> formulas;
    std::vector<Requantization> unfit;
    for (const Requantization& channel : channels) {
      const std::optional<firmware::Rescale> formula = fit_rescale(channel);
      formulas.push_back(
          formula.value_or(firmware::Rescale{static_cast<int32_t>(unfit.size()), -1, 0}));
      if (!formula) unfit.push_back(channel);
    }
    kernel.arrays.push_back(struct_array("formulas", "Rescale", formulas));
    if (unfit.empty()) {
      kernel.types.emplace_back("Finish", "NeverFinished");
    } else {
      finish_sums({parts_.graph, node_, nullptr}, unfit, std::vector<int64_t>(unfit.size()),
                  kernel);
    }
  }

  LearningParts& parts_;
  const Graph& graph_;
  int index_;
  const Node& node_;
  training::LayerShape shape_;
  const TrainedLayer* trained_;
  firmware::LayerForm form_{};
};

/// A layer that makes `pixel_bytes` of each pixel of a value, as soon as its rows exist.
ValueId add_keeper(LearningParts& parts, ValueId id, const std::string& what, int64_t pixel_bytes,
                   Kernel kernel) {
  const Value value = parts.graph[id];
  const int64_t channels = value.shape.back();
  const int64_t width = row_length(value.shape) / channels;
  const ValueId kept =
      parts.add_bytes(what + " of " + value.name, row_count(value.shape), width * pixel_bytes);
  kernel.tensors = {{"Input", id}, {"Output", kept}};
  kernel.constants.insert(kernel.constants.end(), {{"kWidth", width}, {"kChannels", channels}});
  parts.add_layer(id, "Keep", kept, fixed_lowering({{id, Slide{}}}, true, {}, {std::move(kernel)}));
  return kept;
}

void keep_mask(LearningParts& parts, int index, const Gradient& gradient) {
  Kernel kernel = parts.kernel("keep_mask", "learning_forward.h");
  kernel.constants = {{"kLowest", gradient.mask->lowest}, {"kHighest", gradient.mask->highest}};
  const auto channels = static_cast<int32_t>(parts.graph[gradient.value].shape.back());
  parts.masks[index] =
      add_keeper(parts, gradient.value, "mask", firmware::mask_bytes(channels), std::move(kernel));
}

void keep_inputs(LearningParts& parts, const TrainedLayer& layer) {
  const ValueId input = parts.training.forward.nodes[layer.node].inputs[0];
  const auto count = std::ssize(layer.input_channels);
  parts.kept_inputs[layer.node] = input;
  if (count == parts.graph[input].shape.back()) return;
  Kernel kernel = parts.kernel("keep_inputs", "learning_forward.h");
  kernel.constants = {{"kKept", count}};
  kernel.arrays = {array_of("channels", layer.input_channels)};
  parts.kept_inputs[layer.node] = add_keeper(parts, input, "channels", count, std::move(kernel));
}

}  // namespace

void add_forward_pass(LearningParts& parts, bool fits_formulas) {
  const training::TrainingGraph& graph = parts.training;
  std::map<int, const TrainedLayer*> layers;
  for (int index = 0; index < std::ssize(graph.gradients); ++index) {
    const Gradient& gradient = graph.gradients[index];
    if (gradient.mask) keep_mask(parts, index, gradient);
    if (gradient.kind != Gradient::kThrough) continue;
    const Node& node = graph.forward.nodes[gradient.node];
    if (node.is<Conv>() || node.is<Dense>()) layers[gradient.node] = nullptr;
  }
  for (const TrainedLayer& layer : graph.layers) {
    layers[layer.node] = &layer;
    if (!layer.input_channels.empty()) keep_inputs(parts, layer);
  }
  const bool has_zero_points = std::ranges::any_of(layers, [&](const auto& layer) {
    const Value& weights = graph.forward[graph.forward.nodes[layer.first].inputs[1]];
    return std::ranges::any_of(weights.encoding.zero_points, std::identity());
  });
  for (const auto& [node, trained] : layers)
    LearningLayer(parts, node, trained).add(fits_formulas, has_zero_points);
}

}  // namespace dunnock::mcu
