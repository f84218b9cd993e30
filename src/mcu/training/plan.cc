#include "mcu/training/plan.h"

#include <array>
#include <span>
#include <utility>

#include "core/error.h"
#include "mcu/training/parts.h"

namespace dunnock::mcu {
namespace {

using training::TrainingGraph;

/// The most channels in a piece of a gradient, from the fastest choice to the smallest.
constexpr std::array<int64_t, 4> kPieces = {32, 16, 8, 4};
/// firmware::Session on a 32-bit core, and the padding that a linker may put beside it.
constexpr int64_t kSessionBytes = 80;

Firmware plan_with_piece(const TrainingGraph& graph, const Target& target, int64_t piece,
                         bool is_for_export) {
  LearningParts parts(graph, target);
  const ValueId input = graph.objective.input;
  if (graph.objective.loss == Loss::kReconstruct && Uses(parts.graph).readers[input].empty())
    refuse("an autoencoder can read its input by rows only if that is a channels-last image");
  parts.additions.kept_input = input;
  add_forward_pass(parts, is_for_export);
  add_backward_pass(parts, piece);
  if (is_for_export && !parts.obstacle.empty()) refuse("{}", parts.obstacle);
  parts.additions.static_bytes =
      graph.layout.state_bytes + kSessionBytes +
      std::ssize(graph.gradients) * static_cast<int64_t>(sizeof(firmware::RangeNow));
  return plan_firmware(std::move(parts.graph), target, parts.additions);
}

/// The plan for the widest pieces that fit, without its formulas, and their width.
std::pair<Firmware, int64_t> sketch(const TrainingGraph& graph, const Target& target) {
  for (const int64_t piece : std::span(kPieces).first(kPieces.size() - 1)) {
    try {
      return {plan_with_piece(graph, target, piece, false), piece};
    } catch (const BudgetError&) {
      continue;
    }
  }
  return {plan_with_piece(graph, target, kPieces.back(), false), kPieces.back()};
}

}  // namespace

Firmware plan_training(const TrainingGraph& graph, const Target& target) {
  if (!graph.uses_qas) refuse("firmware always uses quantization-aware scaling");
  return plan_with_piece(graph, target, sketch(graph, target).second, true);
}

int64_t training_ram_bytes(const TrainingGraph& graph, const Target& target) {
  return sketch(graph, target).first.ram_bytes();
}

int64_t least_training_ram_bytes(const TrainingGraph& graph, const Target& target) {
  return plan_with_piece(graph, {target.name, std::nullopt, target.input_by_rows}, kPieces.back(),
                         false)
      .least_ram_bytes;
}

}  // namespace dunnock::mcu
