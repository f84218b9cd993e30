// The rewrites, each in a file of its own. pipeline.cc orders them.
#pragma once

#include "graph/graph.h"

namespace dunnock {

/// Computes the nodes whose inputs are all constants.
void fold_constants(Graph& graph);

/// Stores uint8 codes as int8. Inputs and outputs stay uint8, behind an Identity.
void make_codes_signed(Graph& graph);

/// Removes nodes that change nothing, repeated conversions of one value, and clamps that the range
/// of the codes implies.
void remove_no_ops(Graph& graph);

/// Gives every window this layout, with as few transposes and reshapes as it can find. It leaves
/// the rearranging of constants to fold_constants.
void set_layout(Graph& graph, Layout layout);

/// Moves a ReLU or Clip into the node that computes its input.
void fuse_clamps(Graph& graph);

/// Makes one node of each float activation function that a file spells out. Follows fuse_clamps.
void fuse_activations(Graph& graph);

/// Folds a scale or shift for each channel, such as batch norm, into the float Conv or Dense before
/// it. Needs channels last.
void fold_scales_and_shifts(Graph& graph);

/// Moves dequantizing after the nodes that only select values, so that it meets an operator.
void sink_dequantizing(Graph& graph);

/// Moves quantizing before the nodes that only select values, so that it meets an operator.
void hoist_quantizing(Graph& graph);

/// Makes a quantized node of each float node that stands between dequantizing and quantizing. This
/// is what such a file means; float arithmetic would differ from it by a step, near ties.
void fold_qdq(Graph& graph);

/// Makes a Pad with zeros the padding of the Conv that reads it. Needs channels last.
void fuse_pads(Graph& graph);

/// Reorders the weights of a Dense, where its input is transposed and flattened.
void fold_transposes_into_weights(Graph& graph);

/// Removes channels that no layer reads, and constant ones, which go into their readers' biases.
/// Needs channels last.
void remove_dead_channels(Graph& graph);

/// Removes the nodes that lead to no output.
void remove_dead_nodes(Graph& graph);

/// Removes unused values and gives the rest unique names. Inputs and outputs keep theirs.
void tidy_values(Graph& graph);

}  // namespace dunnock
