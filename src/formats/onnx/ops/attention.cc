// Attention and rotary embeddings, in ONNX's form and in those that ONNX Runtime's optimizer
// writes.
#include <cmath>

#include "formats/compose/linear.h"
#include "formats/compose/math.h"
#include "formats/compose/selection.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

using compose::apply;

/// Queries, keys and values are [batch, heads, tokens, features].
struct Attention {
  ValueId queries;
  ValueId keys;
  ValueId values;
  /// Each is added to the scores.
  std::vector<ValueId> biases;
  /// Whether a query may see no key at all, and so give zeros.
  bool may_hide_all = false;
};

/// From [batch, tokens, heads * features], unless it has heads already.
ValueId with_heads(const OnnxNode& node, ValueId x, std::string_view count_attribute) {
  const Shape shape = node.builder.shape(x);
  if (shape.size() == 4) return x;
  const int64_t heads = node.attribute<int64_t>(count_attribute);
  if (shape.size() != 3 || heads < 1)
    refuse("the shape {} does not split into {} heads", to_string(shape), heads);
  x = compose::reshape(node.builder, x, {shape[0], shape[1], heads, shape[2] / heads});
  return compose::transpose(node.builder, x, {0, 2, 1, 3});
}

ValueId without_heads(Builder& builder, ValueId x) {
  const Shape shape = builder.shape(x);
  return compose::reshape(builder, compose::transpose(builder, x, {0, 2, 1, 3}),
                          {shape[0], shape[2], shape[1] * shape[3]});
}

/// Repeats each head for the queries that share it.
ValueId for_each_query_head(Builder& builder, ValueId x, ValueId queries) {
  const int64_t heads = builder[queries].shape[1];
  const int64_t own = builder[x].shape[1];
  if (own == 0 || heads % own != 0)
    refuse("it has {} heads of queries, and {} of keys", heads, own);
  return compose::pick(builder, x, 1, heads, [&](int64_t head) { return head / (heads / own); });
}

ValueId bias_of_mask(Builder& builder, ValueId is_seen, float hidden) {
  const ValueId zero = builder.scalar(0);
  return compose::where(builder, is_seen, zero, builder.scalar(hidden));
}

/// Lets query i see the keys up to i + offset.
void add_causal_bias(Builder& builder, Attention& attention, int64_t offset) {
  const ValueId is_seen = compose::lower_triangle(builder, builder[attention.queries].shape[2],
                                                  builder[attention.keys].shape[2], offset);
  attention.biases.push_back(bias_of_mask(builder, is_seen, -INFINITY));
}

/// Hides the keys of each sample from its length on.
ValueId bias_of_lengths(Builder& builder, ValueId lengths, int64_t keys, float hidden) {
  const ValueId ends = compose::reshape(builder, lengths, {-1, 1, 1, 1});
  const ValueId places =
      compose::range(builder, builder[ends].encoding.dtype, 0, static_cast<double>(keys), 1);
  return bias_of_mask(builder, apply(builder, Binary::kLess, places, ends), hidden);
}

/// The scores as they are scaled, capped, biased and normalized; and last the result.
std::vector<ValueId> attend(const OnnxNode& node, const Attention& attention) {
  Builder& builder = node.builder;
  const auto features = static_cast<float>(builder[attention.queries].shape[3]);
  const float scale = node.attribute<float>("scale", 0);
  const ValueId queries =
      compose::times(builder, attention.queries, scale != 0 ? scale : 1 / std::sqrt(features));
  const ValueId keys = for_each_query_head(builder, attention.keys, queries);
  ValueId scores = compose::matmul(builder, queries, compose::transpose_matrices(builder, keys));
  std::vector<ValueId> stages = {scores};
  if (const float cap = node.attribute<float>("softcap", 0); cap != 0) {
    scores = apply(builder, Unary::kTanh, compose::times(builder, scores, 1 / cap));
    scores = compose::times(builder, scores, cap);
  }
  stages.push_back(scores);
  for (const ValueId bias : attention.biases) scores = apply(builder, Binary::kAdd, scores, bias);
  stages.push_back(scores);
  scores = builder.add(Softmax{3}, {scores});
  if (attention.may_hide_all) {
    const ValueId is_blind = apply(builder, Binary::kEqual,
                                   compose::reduce(builder, stages.back(), Reduction::kMax, {3}),
                                   builder.scalar(-INFINITY));
    scores = compose::where(builder, is_blind, builder.scalar(0), scores);
  }
  stages.push_back(scores);
  stages.push_back(
      compose::matmul(builder, scores, for_each_query_head(builder, attention.values, queries)));
  return stages;
}

/// ONNX's mask may leave out the last keys, which are then hidden.
ValueId stated_bias(OnnxNode& node, int64_t keys) {
  Builder& builder = node.builder;
  const ValueId bias = node.dtype(3) == DType::kBool
                           ? bias_of_mask(builder, node.input(3), -INFINITY)
                           : node.operand(3);
  Pad missing{Shape(builder.rank(bias)), Shape(builder.rank(bias)), -INFINITY};
  if (!missing.after.empty()) missing.after.back() = keys - builder[bias].shape.back();
  return compose::pad(builder, bias, missing);
}

ValueId import_attention(OnnxNode& node) {
  Builder& builder = node.builder;
  for (const char* window : {"left_window_size", "right_window_size"}) {
    if (node.attribute<int64_t>(window, -1) >= 0) refuse("its {} is not supported", window);
  }
  Attention attention{with_heads(node, node.operand(0), "q_num_heads"),
                      with_heads(node, node.operand(1), "kv_num_heads"),
                      with_heads(node, node.operand(2), "kv_num_heads")};
  const int64_t new_keys = builder[attention.keys].shape[2];
  if (node.has(4)) {
    attention.keys = compose::concat(builder, {node.operand(4), attention.keys}, 2);
    attention.values = compose::concat(builder, {node.operand(5), attention.values}, 2);
  }
  const int64_t keys = builder[attention.keys].shape[2];
  if (node.has(3)) attention.biases.push_back(stated_bias(node, keys));
  if (node.flag("is_causal")) add_causal_bias(builder, attention, keys - new_keys);
  if (node.has(6)) {
    if (node.flag("is_causal")) refuse("nonpad_kv_seqlen is not supported with is_causal");
    attention.biases.push_back(bias_of_lengths(builder, node.numbers(6), keys, -INFINITY));
  }
  attention.may_hide_all = node.has(3) || node.has(6);
  const std::vector<ValueId> stages = attend(node, attention);
  const int64_t stage = node.attribute<int64_t>("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) refuse("its qk_matmul_output_mode is {}", stage);
  return node.results(
      {node.shape(0).size() == 3 ? without_heads(builder, stages.back()) : stages.back(),
       attention.keys, attention.values, stages[stage]});
}

/// ONNX Runtime's mask holds each sample's length, or 0 for each hidden key.
ValueId bias_of_key_mask(OnnxNode& node, ValueId mask, const Attention& attention) {
  Builder& builder = node.builder;
  const Shape shape = builder.shape(mask);
  const float hidden = node.attribute<float>("mask_filter_value", -10000);
  const Shape keys = builder.shape(attention.keys);
  if (shape == Shape{keys[0]}) return bias_of_lengths(builder, mask, keys[2], hidden);
  if (shape.size() != 2 && shape.size() != 3)
    refuse("a mask of the shape {} is not supported", to_string(shape));
  mask = compose::reshape(builder, mask, {shape[0], 1, -1, shape.back()});
  return bias_of_mask(builder, compose::cast(builder, mask, DType::kBool), hidden);
}

/// `parts` are the queries, keys and values, without heads.
ValueId attend_as_runtime(OnnxNode& node, const std::vector<ValueId>& parts,
                          std::optional<ValueId> mask, std::optional<ValueId> bias) {
  if (node.flag("do_rotary")) refuse("do_rotary is not supported");
  Attention attention{with_heads(node, parts[0], "num_heads"),
                      with_heads(node, parts[1], "num_heads"),
                      with_heads(node, parts[2], "num_heads")};
  if (mask) attention.biases.push_back(bias_of_key_mask(node, *mask, attention));
  if (bias) attention.biases.push_back(*bias);
  if (node.flag("unidirectional")) add_causal_bias(node.builder, attention, 0);
  return without_heads(node.builder, attend(node, attention).back());
}

/// Input 0 through the three matrices that lie side by side in `weights`, and the bias in input 2.
std::vector<ValueId> projections(OnnxNode& node, ValueId x, ValueId weights) {
  Builder& builder = node.builder;
  ValueId packed = compose::matmul(builder, x, weights);
  if (node.has(2)) packed = apply(builder, Binary::kAdd, packed, node.operand(2));
  const int64_t third = builder[packed].shape[resolve_axis(2, builder.rank(packed))] / 3;
  const auto sizes = node.attribute<compose::Integers>("qkv_hidden_sizes", {third, third, third});
  if (sizes.size() != 3) refuse("its qkv_hidden_sizes are {}", to_string(sizes));
  return compose::split(builder, packed, 2, sizes);
}

void expect_no_past(const OnnxNode& node, size_t index) {
  if (node.has(index)) refuse("past keys and values are not supported");
}

ValueId import_packed_attention(OnnxNode& node) {
  expect_no_past(node, 4);
  return attend_as_runtime(node, projections(node, node.operand(0), node.operand(1)),
                           node.optional(3), node.optional(5));
}

ValueId import_quantized_attention(OnnxNode& node) {
  expect_no_past(node, 8);
  const ValueId x = dequantize_dynamic(node, node.input(0), node.input(3), node.optional(6));
  const ValueId weights = dequantize_dynamic(node, node.input(1), node.input(4), node.optional(7));
  return attend_as_runtime(node, projections(node, x, weights), node.optional(5), std::nullopt);
}

ValueId import_multi_head_attention(OnnxNode& node) {
  Builder& builder = node.builder;
  expect_no_past(node, 6);
  std::vector<ValueId> parts = {node.operand(0), node.operand(1), node.operand(2)};
  if (node.has(3)) {
    compose::Integers sizes;
    for (const ValueId part : parts)
      sizes.push_back(builder[part].shape[resolve_axis(2, builder.rank(part))]);
    const std::vector<ValueId> biases = compose::split(builder, node.operand(3), 0, sizes);
    for (size_t i = 0; i < parts.size(); ++i)
      parts[i] = apply(builder, Binary::kAdd, parts[i], biases[i]);
  }
  return attend_as_runtime(node, parts, node.optional(4), node.optional(5));
}

ValueId import_rotary_embedding(OnnxNode& node) {
  Builder& builder = node.builder;
  const ValueId x = with_heads(node, node.operand(0), "num_heads");
  const int64_t features = builder[x].shape[3];
  const int64_t stated = node.attribute<int64_t>("rotary_embedding_dim", 0);
  const int64_t turned = stated != 0 ? stated : features;
  if (turned < 0 || turned > features || turned % 2 != 0)
    refuse("it rotates {} features of {}", turned, features);
  const auto table = [&](size_t index) {
    ValueId angles = node.operand(index);
    if (node.has(3)) angles = compose::take(builder, angles, 0, node.input(3));
    return compose::unsqueeze(builder, compose::slice(builder, angles, -1, 0, turned / 2), {1});
  };
  const ValueId cosines = table(1);
  const ValueId sines = table(2);
  const bool interleaves = node.flag("interleaved");
  const ValueId a =
      compose::slice(builder, x, 3, 0, interleaves ? turned : turned / 2, interleaves ? 2 : 1);
  const ValueId b =
      compose::slice(builder, x, 3, interleaves ? 1 : turned / 2, turned, interleaves ? 2 : 1);
  const auto mix = [&](Binary::Function function, ValueId for_a, ValueId for_b) {
    const ValueId first = apply(builder, Binary::kMul, a, for_a);
    return apply(builder, function, first, apply(builder, Binary::kMul, b, for_b));
  };
  ValueId y = compose::concat(builder,
                              {mix(Binary::kSub, cosines, sines), mix(Binary::kAdd, sines, cosines),
                               compose::slice(builder, x, 3, turned, features)},
                              3);
  if (interleaves) {
    y = compose::pick(builder, y, 3, features,
                      [&](int64_t i) { return i < turned ? i / 2 + i % 2 * (turned / 2) : i; });
  }
  return node.shape(0).size() == 3 ? without_heads(builder, y) : y;
}

}  // namespace

Importers attention_importers() {
  return {
      {"Attention", import_attention},
      {"RotaryEmbedding", import_rotary_embedding},
      {"com.microsoft.Attention", import_packed_attention},
      {"com.microsoft.MultiHeadAttention", import_multi_head_attention},
      {"com.microsoft.QAttention", import_quantized_attention},
  };
}

}  // namespace dunnock::onnx
