// Chooses the kernels for a node.
#pragma once

#include <functional>
#include <vector>

#include "mcu/cores/core.h"

namespace dunnock::mcu {

/// A node as the schedule sees it, and its kernels once the schedule has given it a band.
struct Lowering {
  struct Read {
    ValueId value;
    std::optional<Slide> rows;
  };

  /// Constants among them are ignored.
  std::vector<Read> reads;
  bool is_divisible = true;
  std::function<Price(int64_t band)> price;
  std::function<std::vector<Kernel>(int64_t band)> kernels;
};

/// A lowering may add constants to the graph, and keeps no reference to it.
struct Site {
  Graph& graph;
  const Node& node;
  /// Null for the portable core.
  const Core* core;

  ValueId input_id(size_t index = 0) const { return node.inputs[index]; }
  /// These are copies, as adding a constant moves the graph's values.
  Value input(size_t index = 0) const { return graph[node.inputs[index]]; }
  Value output() const { return graph[node.output]; }
  bool is_float() const { return !graph[node.output].is_quantized(); }
  /// An input, but a constant of a float node as float32.
  ValueId operand(size_t index) const;
};

Lowering lower(const Identity& op, const Site& site);
Lowering lower(const Unary& op, const Site& site);
Lowering lower(const Binary& op, const Site& site);
Lowering lower(const Conv& op, const Site& site);
Lowering lower(const Dense& op, const Site& site);
Lowering lower(const MatMul& op, const Site& site);
Lowering lower(const Pool& op, const Site& site);
Lowering lower(const Reduce& op, const Site& site);
Lowering lower(const Softmax& op, const Site& site);
Lowering lower(const Recurrent& op, const Site& site);
Lowering lower(const Reshape& op, const Site& site);
Lowering lower(const Transpose& op, const Site& site);
Lowering lower(const Slice& op, const Site& site);
Lowering lower(const Gather& op, const Site& site);
Lowering lower(const Concat& op, const Site& site);
Lowering lower(const Pad& op, const Site& site);
Lowering lower(const Select& op, const Site& site);
Lowering lower(const Lookup& op, const Site& site);
Lowering lower(const Scatter& op, const Site& site);
Lowering lower(const TopIndices& op, const Site& site);

/// For a node of which interleaves_planes() holds. It leaves its output where its input was.
Lowering lower_in_place(const Site& site);

/// An image's rows count on through its batch. Any other tensor is one row.
int64_t row_count(const Shape& shape);
int64_t row_length(const Shape& shape);

/// For kernels that do not depend on the band.
Lowering fixed_lowering(std::vector<Lowering::Read> reads, bool is_divisible, Price price,
                        std::vector<Kernel> kernels);

/// Names the layer's Core. Null is the portable one.
void use_core(const Core* core, Kernel& kernel);

/// The members that firmware/layer.h's input_row and the loops over windows need.
void describe_window(const ImageShape& input, const ImageShape& output, const Window& window,
                     Kernel& kernel);
Lowering::Read read_through(const Window& window, const Site& site);

}  // namespace dunnock::mcu
