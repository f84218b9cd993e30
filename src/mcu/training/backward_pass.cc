// Cuts the backward pass into chains. A chain makes a gradient a few channels at a time, and takes
// each piece on through all rules that keep channels apart. It ends in a gradient that is kept
// whole, or in the int32 sums of a narrower layer's input. A layer's update follows the last use of
// its gradient, so all sums see the weights from before the step.

#include <fmt/core.h>

#include <algorithm>

#include "mcu/training/sums.h"

namespace dunnock::mcu {
namespace {

using training::Gradient;
using training::TrainedLayer;

/// Beyond this, a piece saves few instructions for the RAM that it takes.
constexpr int64_t kUsefulPieceElements = 1024;
/// Kernels may read on to the end of a step.
constexpr int64_t kSpareGradientBytes = 8;

// Upper bounds, which the tests hold against builds by GCC.
constexpr int64_t kLearningStackBytes = 368;
constexpr int64_t kLearningCodeBytes = 14000;

class BackwardPlanner {
 public:
  BackwardPlanner(LearningParts& parts, int64_t most_piece)
      : parts_(parts),
        gradients_(parts.training.gradients),
        most_piece_(most_piece),
        plans_(gradients_.size()) {
    for (int index = 1; index < std::ssize(gradients_); ++index) {
      plans_[index].summing = summing_for(parts, gradients_[index]);
      for (const int source : gradients_[index].sources) plans_[source].readers.push_back(index);
    }
    for (const TrainedLayer& layer : parts.training.layers) plans_[layer.gradient].layer = &layer;
  }

  void run() {
    add_loss();
    for (int index = 1; index < std::ssize(gradients_); ++index) {
      if (plans_[index].is_made) continue;
      if (plans_[index].summing.kind == Summing::kWalk) add_walk(index);
      add_chain(index);
      const int source = gradients_[index].sources[0];
      if (plans_[source].layer != nullptr && plans_[source].whole) add_whole_update(source);
    }
  }

 private:
  struct Plan {
    Summing summing{};
    std::vector<int> readers;
    const TrainedLayer* layer = nullptr;
    bool is_made = false;
    /// The tensors of its elements and of its sums, if those exist whole.
    std::optional<ValueId> whole;
    std::optional<ValueId> sums;
  };

  /// One layer of the firmware. Its scratch is the piece, its sums, and each kernel's work space.
  struct Chain {
    int64_t channels = 0;
    int64_t piece = 0;
    int64_t piece_bytes = 0;
    int64_t scratch_bytes = 0;
    std::vector<Kernel> kernels;
  };

  const Value& value(int index) const { return parts_.training.forward[gradients_[index].value]; }
  int64_t channels(int index) const { return value(index).shape.back(); }
  int64_t pixels(int index) const { return value(index).size() / channels(index); }

  ValueId add_tensor(const std::string& what, int index, int64_t bytes) {
    return parts_.add_bytes(what + " of " + value(index).name, 1, bytes);
  }
  ValueId make_whole(int index) {
    return plans_[index].whole.emplace(
        add_tensor("gradient", index, 2 * value(index).size() + kSpareGradientBytes));
  }
  ValueId make_sums(int index) {
    const bool has_planes = plans_[index].summing.kind == Summing::kMixing;
    return plans_[index].sums.emplace(add_tensor(
        "sums", index, 4 * channels(index) * round_up(pixels(index), has_planes ? 4 : 1)));
  }

  Layer& add_layer(const std::string& operation, ValueId output, const Chain& chain) {
    std::vector<Lowering::Read> reads;
    for (const Kernel& kernel : chain.kernels) {
      for (const Access& access : kernel.tensors) {
        if (access.value != output) reads.push_back({access.value});
      }
    }
    Layer& layer =
        parts_.add_layer(Additions::kEnd, operation, output,
                         fixed_lowering(reads, false, {0, chain.scratch_bytes}, chain.kernels));
    layer.piece = chain.piece;
    layer.channels = chain.channels;
    return layer;
  }

  void add_loss() {
    const training::Objective& objective = parts_.training.objective;
    const bool reconstructs = objective.loss == Loss::kReconstruct;
    Kernel kernel = parts_.kernel(objective.loss == Loss::kCrossEntropy ? "find_cross_entropy"
                                  : reconstructs ? "find_reconstruction_error"
                                                 : "find_squared_error",
                                  "learning_backward.h");
    const ValueId errors = make_whole(0);
    kernel.headers.emplace_back("checkpoint.h");
    kernel.tensors = {{"Codes", objective.output}, {"Input", objective.input}, {"Errors", errors}};
    kernel.constants = {{"kCount", value(0).size()},
                        {"kLogStep", objective.log_step},
                        {"kRatio", objective.reconstruction.ratio},
                        {"kInputZeroPoint", objective.reconstruction.input_zero_point},
                        {"kZeroPoint", objective.reconstruction.output_zero_point}};
    kernel.code_bytes = kLearningCodeBytes;
    kernel.extra_stack_bytes = kLearningStackBytes;
    Layer& layer = add_layer("Loss", errors, {.kernels = {std::move(kernel)}});
    if (reconstructs) layer.condition = "Learning::session().mode != Session::kSelfTesting";
  }

  /// Gives a kernel the type `name` for a gradient: a whole one that it sees with `stride`
  /// channels, or else the chain's piece.
  void show(const std::string& name, int index, int64_t stride, const Chain& chain,
            Kernel& kernel) const {
    const std::optional<ValueId>& whole = plans_[index].whole;
    if (whole) {
      kernel.tensors.push_back({name + "Bytes", *whole});
    } else {
      kernel.scratch.push_back({name + "Bytes", DType::kUint8});
    }
    kernel.types.emplace_back(name, fmt::format("GradientIn<{}Bytes, {}, {}>", name,
                                                whole ? stride : chain.piece, whole.has_value()));
  }

  static void lend(const std::string& name, int64_t offset, int64_t bytes, Chain& chain,
                   Kernel& kernel) {
    kernel.scratch.push_back({name, DType::kUint8, offset});
    chain.scratch_bytes = std::max(chain.scratch_bytes, offset + bytes);
  }

  void add_walk(int index) {
    Kernel kernel = plans_[index].summing.kernel;
    show("Source", gradients_[index].sources[0], 0, {}, kernel);
    const ValueId sums = make_sums(index);
    kernel.tensors.push_back({"Sums", sums});
    add_layer("Sums", sums, {.kernels = {std::move(kernel)}});
  }

  /// The gradient that takes this one piece by piece, if there is one.
  std::optional<int> follower(int index) const {
    if (plans_[index].readers.size() != 1) return std::nullopt;
    const int reader = plans_[index].readers[0];
    const Summing& summing = plans_[reader].summing;
    // Sums take twice the bytes of elements.
    const bool narrows =
        summing.kind == Summing::kMixing && value(index).size() > 2 * value(reader).size();
    const bool follows = summing.source_channels == channels(index) &&
                         (summing.kind == Summing::kChannelwise || narrows);
    return follows ? std::optional(reader) : std::nullopt;
  }

  Chain chain_for(int64_t all_channels, int64_t most_pixels) const {
    const int64_t useful = std::max<int64_t>(4, kUsefulPieceElements / most_pixels / 4 * 4);
    return {all_channels, std::min({useful, most_piece_, round_up(all_channels, 4)})};
  }

  void add_chain(int first) {
    std::vector<int> links{first};
    std::optional<int> next;
    while ((next = follower(links.back())) && plans_[*next].summing.kind == Summing::kChannelwise)
      links.push_back(*next);
    const int last = links.back();
    const bool ends_whole = !next && !plans_[last].readers.empty();
    const ValueId output = next         ? make_sums(*next)
                           : ends_whole ? make_whole(last)
                                        : add_tensor("update", last, 4);

    int64_t most_pixels = 1;
    for (const int link : links) most_pixels = std::max(most_pixels, pixels(link));
    Chain chain = chain_for(channels(first), most_pixels);
    for (const int link : links) {
      if (plans_[link].whole) continue;
      chain.piece_bytes =
          std::max(chain.piece_bytes, 2 * pixels(link) * chain.piece + kSpareGradientBytes);
    }
    for (const int link : links) {
      const int64_t busy_bytes =
          chain.piece_bytes + (plans_[link].sums ? 0 : sum_piece(link, chain));
      // The piece of the link before has served, and this link's is about to take its place.
      if (link != first) update(gradients_[link].sources[0], busy_bytes, chain);
      narrow(link, chain);
    }
    if (next) sum_whole(*next, chain);
    if (!ends_whole) update(last, chain.piece_bytes, chain);
    add_layer("Backward", output, chain);
  }

  /// Returns the size of the sums.
  int64_t sum_piece(int index, Chain& chain) const {
    const Summing& summing = plans_[index].summing;
    const std::vector<int>& sources = gradients_[index].sources;
    Kernel kernel = summing.kernel;
    kernel.constants.emplace_back("kPiece", chain.piece);
    if (summing.kind == Summing::kJoin) {
      show("First", sources.front(), summing.source_channels, chain, kernel);
      show("Last", sources.back(), summing.source_channels, chain, kernel);
    } else {
      show("Source", sources[0], summing.source_channels, chain, kernel);
    }
    const int64_t bytes = 4 * round_up(pixels(index), 4) * chain.piece;
    lend("Sums", chain.piece_bytes, bytes, chain, kernel);
    if (const firmware::LayerForm* form = summing.form) {
      lend("Work", chain.piece_bytes + bytes,
           form->backward_bytes(form->window.outputs, static_cast<int32_t>(chain.piece)), chain,
           kernel);
    }
    chain.kernels.push_back(std::move(kernel));
    return bytes;
  }

  void sum_whole(int index, Chain& chain) const {
    const Summing& summing = plans_[index].summing;
    Kernel kernel = summing.kernel;
    kernel.function = "sum_from_outputs";
    show("Source", gradients_[index].sources[0], 0, chain, kernel);
    kernel.tensors.push_back({"Sums", plans_[index].sums.value()});
    lend("Work", chain.piece_bytes,
         summing.form->backward_bytes(static_cast<int32_t>(chain.piece),
                                      summing.form->window.inputs),
         chain, kernel);
    chain.kernels.push_back(std::move(kernel));
  }

  /// Reads a tensor if `tensors` has one for the key.
  static void show_if_any(const std::string& name, const std::map<int, ValueId>& tensors, int key,
                          Kernel& kernel) {
    if (const auto found = tensors.find(key); found != tensors.end()) {
      kernel.tensors.push_back({name, found->second});
    } else {
      kernel.types.emplace_back(name, "Absent");
    }
  }

  void narrow(int index, Chain& chain) {
    const Gradient& gradient = gradients_[index];
    Plan& plan = plans_[index];
    Kernel kernel = parts_.kernel("narrow_sums", "learning_backward.h");
    kernel.name = fmt::format("OfGradient{}", index);
    show("Gradient", index, channels(index), chain, kernel);
    show_if_any("Mask", parts_.masks, index, kernel);
    if (plan.sums) {
      kernel.tensors.push_back({"Sums", *plan.sums});
    } else {
      kernel.scratch.push_back({"Sums", DType::kUint8, chain.piece_bytes});
    }
    chain.scratch_bytes = std::max(chain.scratch_bytes, chain.piece_bytes);
    const bool has_planes = plan.summing.kind == Summing::kMixing;
    kernel.constants = {{"kHasAllSums", plan.sums.has_value()},
                        {"kPixelStep", has_planes  ? 1
                                       : plan.sums ? channels(index)
                                                   : chain.piece},
                        {"kChannelStep", has_planes ? round_up(pixels(index), 4) : 1}};
    const firmware::GradientForm form{index,
                                      gradient.sources.front(),
                                      gradient.sources.back(),
                                      static_cast<int32_t>(pixels(index)),
                                      static_cast<int32_t>(channels(index)),
                                      gradient.gains.size() > 1,
                                      gradient.ranging};
    kernel.arrays = {form_array("form", form), array_of("gains", gradient.gains)};
    chain.kernels.push_back(std::move(kernel));
    plan.is_made = true;
  }

  /// If it is the gradient of a trained layer.
  void update(int index, int64_t work_offset, Chain& chain) const {
    const TrainedLayer* layer = plans_[index].layer;
    if (layer == nullptr) return;
    Kernel kernel = parts_.kernel("update_layer", "learning_update.h");
    kernel.types.insert(kernel.types.end(),
                        {{"Layer", "Layer" + forward_name(layer->node)},
                         {"Narrowed", fmt::format("LayerOfGradient{}", index)}});
    kernel.constants = {{"kHasWeights", !layer->input_channels.empty()}};
    show("Gradient", index, channels(index), chain, kernel);
    show_if_any("Kept", parts_.kept_inputs, layer->node, kernel);
    lend("Work", work_offset,
         parts_.forms.at(layer->node).update_bytes(static_cast<int32_t>(chain.piece)), chain,
         kernel);
    chain.kernels.push_back(std::move(kernel));
  }

  void add_whole_update(int index) {
    Chain chain = chain_for(channels(index), 1);
    update(index, 0, chain);
    add_layer("Update", add_tensor("update", index, 4), chain);
  }

  LearningParts& parts_;
  const std::vector<Gradient>& gradients_;
  int64_t most_piece_;
  std::vector<Plan> plans_;
};

}  // namespace

void add_backward_pass(LearningParts& parts, int64_t most_piece) {
  BackwardPlanner(parts, most_piece).run();
}

}  // namespace dunnock::mcu
