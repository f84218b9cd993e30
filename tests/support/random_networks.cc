#include "tests/support/case_builder.h"

namespace dunnock::testing {
namespace {

int64_t channels_of(const CaseBuilder& build, ValueId x) { return build.shape(x).back(); }

/// `wanted`, or as many channels as an image of this size may have.
int64_t affordable(const CaseBuilder& build, ValueId x, int64_t wanted) {
  const int64_t pixels = build.graph[x].size() / channels_of(build, x);
  return std::min(wanted, std::max<int64_t>(8, 2 * build.options.max_elements / pixels));
}

Window same_window(CaseBuilder& build, ValueId x, int64_t stride) {
  const int64_t size = build.pick({3, 3, 3, 5, 5, 7});
  const Slide slide{size, stride, 1, size / 2, size / 2};
  Window window{slide, slide};
  if (build.chance(0.4)) {
    window.y.pad_to_same(build.shape(x)[1]);
    window.x.pad_to_same(build.shape(x)[2]);
  }
  return window;
}

ValueId pointwise(CaseBuilder& build, ValueId x, Clamp clamp = {}) {
  return build.conv(x, affordable(build, x, build.some_channels()), {}, 1, clamp);
}

ValueId add_residual(CaseBuilder& build, ValueId x, ValueId branch) {
  std::vector inputs = {x, branch};
  build.random.shuffle(inputs);
  return build.node(Binary{Binary::kAdd}, inputs, build.chance(0.3) ? build.some_clamp() : Clamp{});
}

/// Continuous functions only, since a float network must agree within a tolerance.
ValueId activation_block(CaseBuilder& build, ValueId x) {
  if (build.chance(0.3)) return build.node(Identity{}, {x}, build.some_clamp());
  return build.node(build.pick<Unary>({{Unary::kHardSwish},
                                       {Unary::kSilu},
                                       {Unary::kTanh},
                                       {Unary::kGelu},
                                       {Unary::kLeakyRelu, 0.1F}}),
                    {x});
}

ValueId squeeze_excite(CaseBuilder& build, ValueId x) {
  ValueId gate = build.node(Reduce{Reduction::kMean, {1, 2}}, {x});
  gate = build.conv(gate, ceil_div(channels_of(build, x), 4), {}, 1, {.min = 0});
  gate = build.conv(gate, channels_of(build, x));
  gate = build.node(build.pick<Unary>({{Unary::kSigmoid}, {Unary::kHardSigmoid, 1.0F / 6, 0.5F}}),
                    {gate});
  return build.node(Binary{Binary::kMul}, {x, gate});
}

ValueId inverted_residual(CaseBuilder& build, ValueId x) {
  const Clamp clamp = build.some_clamp();
  const int64_t factor = build.pick({1, 3, 4, 6});
  const int64_t stride = build.pick({1, 1, 2});
  ValueId y = x;
  if (factor > 1) {
    y = build.conv(x, affordable(build, x, factor * channels_of(build, x)), {}, 1, clamp);
    if (build.chance(0.1)) y = activation_block(build, y);
  }
  const int64_t wide = channels_of(build, y);
  y = build.conv(y, wide, same_window(build, y, stride), wide, clamp);
  if (build.chance(0.15)) y = squeeze_excite(build, y);
  if (stride > 1 || build.chance(0.3)) return pointwise(build, y);
  return add_residual(build, x, build.conv(y, channels_of(build, x)));
}

ValueId separable_block(CaseBuilder& build, ValueId x) {
  const Clamp clamp = build.some_clamp();
  const int64_t channels = channels_of(build, x);
  return pointwise(build, build.conv(x, channels, build.some_window(x), channels, clamp), clamp);
}

ValueId plain_residual(CaseBuilder& build, ValueId x) {
  const int64_t channels = channels_of(build, x);
  const Slide slide{3, 1, 1, 1, 1};
  const ValueId y = build.conv(x, channels, {slide, slide}, 1, {.min = 0});
  return add_residual(build, x, build.conv(y, channels, {slide, slide}));
}

ValueId any_conv_block(CaseBuilder& build, ValueId x) {
  const int64_t groups = channels_of(build, x) % 2 == 0 && build.chance(0.3) ? 2 : 1;
  const int64_t channels = round_up(affordable(build, x, build.some_channels()), groups);
  const Window window = build.some_window(x);
  return build.conv(x, channels, window, groups, build.some_clamp());
}

ValueId padded_block(CaseBuilder& build, ValueId x) {
  const int64_t before = build.integer(0, 1);
  x = build.moved(Pad{{0, before, before, 0}, {0, 2 - before, 2 - before, 0}}, {x});
  const Slide slide{.size = 3, .stride = build.integer(1, 2)};
  const int64_t channels = channels_of(build, x);
  return build.conv(x, channels, {slide, slide}, channels, build.some_clamp());
}

ValueId fire_block(CaseBuilder& build, ValueId x) {
  const ValueId narrow = build.conv(x, build.integer(2, 16), {}, 1, {.min = 0});
  const ValueId left = build.chance(0.3) ? x : pointwise(build, narrow, {.min = 0});
  const Window window = same_window(build, narrow, 1);
  const ValueId right = build.conv(narrow, build.integer(4, 16), window, 1, {.min = 0});
  return build.moved(Concat{3}, {left, right});
}

ValueId shuffle_block(CaseBuilder& build, ValueId x) {
  const Shape shape = build.shape(x);
  const int64_t half = shape[3] / 2;
  if (half == 0) return x;
  const ValueId kept = build.moved(Slice{3, 0, half}, {x});
  const ValueId worked = build.conv(build.moved(Slice{3, half, half}, {x}), half);
  x = build.node(Concat{3}, {kept, worked});
  x = build.moved(Reshape{{-1, shape[1], shape[2], 2, half}}, {x});
  x = build.moved(Transpose{{0, 1, 2, 4, 3}}, {x});
  return build.moved(Reshape{{-1, shape[1], shape[2], 2 * half}}, {x});
}

ValueId pyramid_block(CaseBuilder& build, ValueId x) {
  const int64_t channels = channels_of(build, x);
  ValueId coarse = build.conv(x, channels, same_window(build, x, 2), channels);
  for (const int axis : {1, 2}) {
    Gather doubling{axis};
    for (int64_t i = 0; i < build.shape(x)[axis]; ++i) doubling.indices.push_back(i / 2);
    coarse = build.moved(doubling, {coarse});
  }
  return add_residual(build, x, coarse);
}

ValueId batch_norm_block(CaseBuilder& build, ValueId x) {
  const Shape per_channel = {channels_of(build, x)};
  x = build.node(Binary{Binary::kMul}, {x, build.constant(per_channel, {0.5, 1.5})});
  const ValueId shift = build.constant(per_channel, {-0.5, 0.5});
  return build.node(Binary{build.pick({Binary::kAdd, Binary::kSub})}, {x, shift});
}

ValueId attention_block(CaseBuilder& build, ValueId x) {
  const Shape shape = build.shape(x);
  if (shape[1] * shape[2] > 64) return x;
  const ValueId tokens = build.moved(Reshape{{-1, shape[1] * shape[2], shape[3]}}, {x});
  const ValueId queries = build.dense(tokens, 4);
  const ValueId keys = build.moved(Transpose{{0, 2, 1}}, {build.dense(tokens, 4)});
  const ValueId shares = build.softmax(build.node(MatMul{}, {queries, keys}), 2);
  const ValueId mixed = build.node(MatMul{}, {shares, tokens});
  return build.moved(Reshape{{-1, shape[1], shape[2], shape[3]}}, {mixed});
}

ValueId pool_block(CaseBuilder& build, ValueId x) { return build.pool(x); }

ValueId classifier_head(CaseBuilder& build, ValueId x) {
  if (build.graph[x].size() > 2000 || build.chance(0.7)) {
    if (build.chance(0.5)) x = pointwise(build, x, {.min = 0});
    x = build.moved(Reduce{build.chance(0.8) ? Reduction::kMean : Reduction::kMax, {1, 2}}, {x});
  }
  x = build.moved(Reshape{{-1, extent(build.shape(x), 1, 4)}}, {x});
  if (build.chance(0.3)) x = build.dense(x, build.some_channels(), {.min = 0});
  x = build.dense(x, build.integer(2, 40));
  return build.chance(0.4) ? build.softmax(x, 1) : x;
}

enum class Edges { kOwn, kFloat, kFloatChannelsFirst, kUint8 };

ValueId network_input(CaseBuilder& build, Edges edges) {
  const int64_t channels = build.chance(0.7) ? build.pick({1, 3, 3, 3}) : build.some_channels();
  const Shape image = build.some_image(std::max<int64_t>(channels, 8));
  const Shape shape = {image[0], image[1], image[2], channels};
  if (edges == Edges::kOwn) return build.input(shape);

  const Encoding inner = build.encoding_for({});
  const Encoding outer = edges == Edges::kUint8 ? as_uint8(inner) : Encoding{};
  Tensor values = quantized(build.some_values(shape, {}), outer);
  if (edges == Edges::kFloatChannelsFirst) values = transposed(values, {0, 3, 1, 2});
  ValueId x = build.input(std::move(values), outer);
  if (build.options.quantized) x = build.node(Identity{}, {x}, {}, inner);
  if (edges == Edges::kFloatChannelsFirst) x = build.node(Transpose{{0, 2, 3, 1}}, {x}, {}, inner);
  return x;
}

ValueId network_output(CaseBuilder& build, ValueId x, Edges edges) {
  const Encoding encoding = build.graph[x].encoding;
  if (edges == Edges::kFloatChannelsFirst && build.shape(x).size() == 4) {
    x = build.node(Transpose{{0, 3, 1, 2}}, {x}, {}, encoding);
  }
  if (edges == Edges::kOwn || !build.options.quantized) return x;
  return build.node(Identity{}, {x}, {}, edges == Edges::kUint8 ? as_uint8(encoding) : Encoding{});
}

}  // namespace

Case random_network(uint64_t seed, const CaseOptions& options) {
  CaseBuilder build(seed, options);
  Edges edges = Edges::kOwn;
  if (options.foreign_edges && build.chance(0.4)) {
    edges = build.pick({Edges::kFloatChannelsFirst, Edges::kFloatChannelsFirst, Edges::kFloat,
                        options.quantized ? Edges::kUint8 : Edges::kFloat});
  }
  ValueId x = network_input(build, edges);
  build.graph.has_free_batch = build.shape(x)[0] == 1 && build.chance(0.5);
  if (build.chance(0.8)) {
    const Window window = same_window(build, x, build.integer(1, 2));
    const int64_t channels = affordable(build, x, build.some_channels());
    x = build.conv(x, channels, window, 1, build.some_clamp());
  }

  std::vector<ValueId> outputs;
  for (int64_t blocks = build.integer(1, 5); blocks > 0; --blocks) {
    const auto block = build.chance(0.45)
                           ? inverted_residual
                           : build.pick({separable_block, separable_block, plain_residual,
                                         any_conv_block, padded_block, fire_block, shuffle_block,
                                         pyramid_block, batch_norm_block, attention_block,
                                         squeeze_excite, activation_block, pool_block, pool_block});
    x = block(build, x);
    if (!options.only_classifies && build.chance(0.1)) outputs.push_back(pointwise(build, x));
  }
  if (options.only_classifies)
    return build.finish({network_output(build, classifier_head(build, x), edges)});
  // An output keeps a value alive that could otherwise be fused away.
  if (const auto& nodes = build.graph.nodes; !nodes.empty() && build.chance(0.15)) {
    const ValueId inner = nodes[build.integer(0, std::ssize(nodes) - 1)].output;
    if (inner != x && std::count(outputs.begin(), outputs.end(), inner) == 0) {
      outputs.push_back(inner);
    }
  }
  outputs.push_back(build.graph.nodes.empty() || build.chance(0.5) ? classifier_head(build, x) : x);
  for (ValueId& output : outputs) output = network_output(build, output, edges);
  return build.finish(outputs);
}

}  // namespace dunnock::testing
