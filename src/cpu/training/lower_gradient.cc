// The loss, joins, and the narrowing that every gradient ends in.
#include <algorithm>
#include <array>

#include "cpu/training/backward.h"

namespace dunnock::cpu {
namespace {

using training::Gradient;

Value gradient_value(const Shape& shape) { return {.shape = shape, .encoding = {DType::kInt16}}; }

Stored rearranged(Planner& planner, const Stored& from, const Shape& shape,
                  Arrangement arrangement) {
  const Stored to = planner.create(gradient_value(shape), arrangement);
  planner.add_move({from, shape}, {to, shape}, "rearrange");
  return to;
}

/// A gradient seen in another shape.
Stored source_in_shape(Backward& backward, int index, const Shape& shape) {
  const Stored& stored = backward.gradients[index];
  const int64_t channels = shape.empty() ? 1 : shape.back();
  if (stored.channels == channels) return stored;
  Stored plain =
      rearranged(backward.planner, stored, {stored.pixels, stored.channels}, Arrangement::kPlain);
  plain.pixels = element_count(shape) / channels;
  plain.channels = plain.block_channels = channels;
  return rearranged(backward.planner, plain, shape, Arrangement::kBlocked);
}

Stored lower_loss(Backward& backward) {
  Planner& planner = backward.planner;
  StepContext& context = backward.context;
  const training::Objective& objective = context.graph.objective;
  const Value& value = planner.graph[objective.output];
  const Stored output = planner.read(objective.output, Arrangement::kPlain);
  const Stored input = planner.read(objective.input, Arrangement::kPlain);
  const Stored errors = planner.create(gradient_value(value.shape), Arrangement::kPlain);
  const BufferId codes = planner.scratch(2 * value.size());
  const auto run = [=, &context, count = static_cast<size_t>(value.size()),
                    flip = planner.kernels.flip_sign](const Work& work) {
    flip(work.as<uint8_t>(output.buffer), work.as<uint8_t>(codes), count);
    flip(work.as<uint8_t>(input.buffer), work.as<uint8_t>(codes) + count, count);
    const int8_t* both = work.as<int8_t>(codes);
    context.loss = compute_loss(context.graph.objective, {both, count}, {both + count, count},
                                context.lesson, work.as<int16_t>(errors.buffer));
  };
  planner.add({{"loss"}, run}, {output.buffer, input.buffer, codes, errors.buffer});
  return rearranged(planner, errors, value.shape, Arrangement::kBlocked);
}

Sums joined_sums(Backward& backward, const Gradient& gradient, int index) {
  const Shape& shape = backward.planner.graph[gradient.value].shape;
  const bool has_two = gradient.sources.size() == 2;
  const Stored a = source_in_shape(backward, gradient.sources[0], shape);
  const Stored b = has_two ? source_in_shape(backward, gradient.sources[1], shape) : a;
  Sums sums{.buffers = {a.buffer, b.buffer}};
  for (int64_t block = 0; block < a.blocks(); ++block) {
    const auto compute = [=, &gradient, &ranges = backward.context.ranges,
                          join = backward.kernels.join](const Work& work, std::byte* to, int64_t) {
      const auto weight = [&](int source) {
        return firmware::join_weight(ranges[gradient.sources[source]].level,
                                     ranges[index].source_level);
      };
      join(work[a.buffer] + block * a.block_bytes, weight(0),
           work[b.buffer] + block * b.block_bytes, has_two ? weight(1) : 0, a.pixels, to);
    };
    sums.parts.push_back({block, 1, compute});
  }
  return sums;
}

Stored lower_narrowing(Backward& backward, const Gradient& gradient, int index, Sums sums) {
  Planner& planner = backward.planner;
  const int64_t lanes = backward.lanes();
  const Stored output =
      planner.create(gradient_value(planner.graph[gradient.value].shape), Arrangement::kBlocked);
  const Stored bytes =
      gradient.mask ? planner.read(gradient.value, Arrangement::kBlocked) : Stored{};
  const std::span<int32_t> gains = planner.constants().allocate<int32_t>(output.blocks() * lanes);
  for (int64_t channel = 0; channel < output.channels; ++channel)
    gains[channel] = gradient.gain(channel);
  int32_t* totals = backward.totals[index] =
      planner.constants().allocate<int32_t>(gains.size()).data();

  const int64_t block_bytes = (round_up(output.pixels, kPixelGroup) + 1) * backward.vector_bytes();
  int64_t most_blocks = 0;
  for (const SumsPart& part : sums.parts) most_blocks = std::max(most_blocks, part.blocks);
  const BufferId scratch = planner.scratch(most_blocks * block_bytes);
  const CodeRange codes = gradient.mask.value_or(CodeRange{});

  const auto run = [=, &gradient, &context = backward.context, parts = std::move(sums.parts),
                    narrow = backward.kernels.narrow](const Work& work) {
    const training::Range& range = context.ranges[index];
    alignas(kVectorAlignment) std::array<int32_t, kMaxLanes> peaks{};
    for (const SumsPart& part : parts) {
      part.compute(work, work[scratch], block_bytes);
      for (int64_t block = part.first_block; block < part.first_block + part.blocks; ++block) {
        narrow({.sums = work[scratch] + (block - part.first_block) * block_bytes,
                .pixels = output.pixels,
                .gains = &gains[block * lanes],
                .shift = range.shift,
                .bytes = gradient.mask ? work[bytes.buffer] + block * bytes.block_bytes : nullptr,
                .lowest_byte = codes.lowest + 128,
                .highest_byte = codes.highest + 128,
                .gradient = work[output.buffer] + block * output.block_bytes,
                .totals = totals + block * lanes,
                .peaks = peaks.data()});
      }
    }
    firmware::Narrowing done{.shift = range.shift};
    for (const int32_t peak : peaks) done.peak |= peak;
    int8_t& drift = context.state.drift(index);
    drift = gradient.ranging.next_drift(range.level, done, drift);
  };
  sums.buffers.insert(sums.buffers.end(), {scratch, bytes.buffer, output.buffer});
  planner.add({{"gradient"}, run}, sums.buffers);
  return output;
}

}  // namespace

void lower_gradient(Backward& backward) {
  const auto index = static_cast<int>(backward.gradients.size());
  const Gradient& gradient = backward.context.graph.gradients[index];
  const Graph& graph = backward.planner.graph;
  backward.totals.emplace_back();
  if (gradient.kind == Gradient::kLoss) return backward.gradients.push_back(lower_loss(backward));

  Sums sums = gradient.kind == Gradient::kJoin
                  ? joined_sums(backward, gradient, index)
                  : sums_through(backward, gradient,
                                 source_in_shape(backward, gradient.sources[0],
                                                 graph[graph.nodes[gradient.node].output].shape));
  backward.gradients.push_back(lower_narrowing(backward, gradient, index, std::move(sums)));
}

}  // namespace dunnock::cpu
