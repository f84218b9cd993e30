#include "passes/pipeline.h"

#include "passes/passes.h"

namespace dunnock {
namespace {

void set_channels_last(Graph& graph) { set_layout(graph, Layout::kChannelsLast); }
void set_channels_first(Graph& graph) { set_layout(graph, Layout::kChannelsFirst); }

constexpr Pass kNormalizing[] = {
    {"remove_dead_nodes", remove_dead_nodes},
    {"fold_constants", fold_constants},
    {"make_codes_signed", make_codes_signed},
    {"remove_no_ops", remove_no_ops},

    // Float patterns go first, because they may be what stands between a DQ and a Q.
    {"set_channels_last", set_channels_last},
    {"fold_constants", fold_constants},
    {"fuse_clamps", fuse_clamps},
    {"fuse_activations", fuse_activations},
    {"fold_scales_and_shifts", fold_scales_and_shifts},

    {"sink_dequantizing", sink_dequantizing},
    {"hoist_quantizing", hoist_quantizing},
    {"fold_qdq", fold_qdq},
    {"remove_no_ops", remove_no_ops},

    // Nodes that a Q and a DQ kept apart are now neighbours.
    {"fold_transposes_into_weights", fold_transposes_into_weights},
    {"set_channels_last", set_channels_last},
    {"fold_constants", fold_constants},
    {"fuse_clamps", fuse_clamps},
    {"fuse_pads", fuse_pads},
    {"tidy_values", tidy_values},
};

constexpr Pass kOptimizing[] = {
    {"remove_dead_channels", remove_dead_channels},
    {"tidy_values", tidy_values},
};

constexpr Pass kSaving[] = {
    {"set_channels_first", set_channels_first},
    {"fold_constants", fold_constants},
    {"fold_transposes_into_weights", fold_transposes_into_weights},
    {"tidy_values", tidy_values},
};

Graph run_passes(Graph graph, std::span<const Pass> passes) {
  for (const Pass& pass : passes) pass.run(graph);
  return graph;
}

}  // namespace

std::span<const Pass> normalizing_passes() { return kNormalizing; }
std::span<const Pass> optimizing_passes() { return kOptimizing; }
std::span<const Pass> saving_passes() { return kSaving; }

Graph normalize(Graph graph) { return run_passes(std::move(graph), kNormalizing); }
Graph optimize(Graph graph) { return run_passes(std::move(graph), kOptimizing); }
Graph to_channels_first(Graph graph) { return run_passes(std::move(graph), kSaving); }

}  // namespace dunnock
