// ONNX Runtime's product with weights of a few bits. It is a Dense whose weights are in blocks.
#include <algorithm>

#include "formats/compose/linear.h"
#include "formats/constants.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

enum NBitsInput : uint8_t { kActivations, kCodes, kBlockScales, kBlockZeros, kGroups, kAddend };

/// Each row begins at a byte, with the lowest bits first. What lies past `columns` is padding.
Tensor unpacked_rows(const Tensor& packed, int bits, int64_t rows, int64_t stored_columns,
                     int64_t columns) {
  const int64_t row_bytes = ceil_div<int64_t>(stored_columns * bits, 8);
  if (packed.dtype() != DType::kUint8 || packed.size() != rows * row_bytes) {
    refuse("it has {} {} where {} rows of {} bytes belong", name_of(packed.dtype()),
           to_string(packed.shape()), rows, row_bytes);
  }
  Tensor codes(DType::kUint8, {rows, columns});
  uint8_t* to = codes.values<uint8_t>().data();
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* from = packed.values<uint8_t>().data() + row * row_bytes;
    for (int64_t bit = 0; bit < columns * bits; bit += bits)
      *to++ = (from[bit >> 3] >> (bit & 7)) & ((1 << bits) - 1);
  }
  return codes;
}

/// For zero points that are not whole, and for columns that choose their blocks.
Tensor irregular_weights(OnnxNode& node, const Tensor& codes, const std::vector<double>& scales,
                         const std::vector<double>& zeros, int64_t block_size) {
  const int64_t depth = codes.shape()[1];
  const int64_t blocks = ceil_div(depth, block_size);
  std::vector<int64_t> groups;
  if (node.has(kGroups)) groups = node.integers(kGroups);
  for (int64_t i = 0; !node.has(kGroups) && i < depth; ++i) groups.push_back(i / block_size);
  const auto is_block = [&](int64_t group) { return group >= 0 && group < blocks; };
  if (std::ssize(groups) < depth || !std::ranges::all_of(groups, is_block))
    refuse("its g_idx must give one of {} blocks for each of {} inputs", blocks, depth);
  Tensor reals(DType::kFloat32, codes.shape());
  for (int64_t i = 0; i < codes.size(); ++i) {
    const int64_t block = i / depth * blocks + groups[i % depth];
    reals.set(i, (codes.get(i) - zeros[block]) * scales[block]);
  }
  return reals;
}

Value nbits_weights(OnnxNode& node) {
  const Shape shape = {node.attribute<int64_t>("N"), node.attribute<int64_t>("K")};
  const auto block_size = node.attribute<int64_t>("block_size");
  const auto bits = node.attribute<int64_t>("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) refuse("it has {} bits; 2, 4 and 8 are supported", bits);
  if (element_count(shape) == 0 || block_size < 1 || block_size > kMaxElements)
    refuse("its weights are {} in blocks of {}", to_string(shape), block_size);
  const int64_t blocks = ceil_div(shape[1], block_size);
  const auto unpacked = [&](NBitsInput input, int64_t stored_columns, int64_t columns) {
    return unpacked_rows(node.tensor(input), static_cast<int>(bits), shape[0], stored_columns,
                         columns);
  };
  Tensor codes = unpacked(kCodes, blocks * block_size, shape[1]);

  const std::vector<double> scales = reals_of(node.builder[node.constant(kBlockScales)]);
  const bool has_real_zeros = node.has(kBlockZeros) && node.dtype(kBlockZeros) == DType::kFloat32;
  const std::vector<double> zeros =
      !node.has(kBlockZeros) ? std::vector<double>(scales.size(), 1 << (bits - 1))
      : has_real_zeros       ? reals_of(node.builder[node.constant(kBlockZeros)])
                             : reals_of(unpacked(kBlockZeros, blocks, blocks), {DType::kUint8});
  if (std::ssize(scales) != shape[0] * blocks || zeros.size() != scales.size()) {
    refuse("it has {} scales and {} zero points for {} blocks", scales.size(), zeros.size(),
           shape[0] * blocks);
  }
  const std::string name = node.builder[node.input(kCodes)].name;
  if (has_real_zeros || node.has(kGroups))
    return constant_value(name, irregular_weights(node, codes, scales, zeros, block_size));
  return with_blocks(constant_value(name, std::move(codes)),
                     {.scales = {scales.begin(), scales.end()},
                      .zero_points = {zeros.begin(), zeros.end()},
                      .axis = 1,
                      .block_size = block_size,
                      .is_four_bit = bits <= 4});
}

}  // namespace

ValueId import_matmul_nbits(OnnxNode& node) {
  compose::Layer layer{node.operand(kActivations), node.builder.constant(nbits_weights(node))};
  if (node.has(kAddend)) layer.bias = node.constant(kAddend);
  return compose::linear(node.builder, Dense{}, layer);
}

}  // namespace dunnock::onnx
