#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/text.h"
#include "dunnock/evaluate.h"
#include "dunnock/model.h"
#include "dunnock/stream.h"
#include "workflows/run_samples.h"

namespace dunnock {
namespace {

std::vector<Tensor> room_for_outputs(const Model& model, const Samples& samples) {
  std::vector<Tensor> joined;
  for (const TensorInfo& output : model.outputs()) {
    Shape shape = output.shape;
    if (samples.size() != 1) {
      if (shape.empty() || shape[0] != 1) shape.insert(shape.begin(), 1);
      shape[0] = samples.size();
    }
    within(fmt::format("output '{}' for {}", output.name, counted(samples.size(), "sample")),
           [&] { joined.emplace_back(output.dtype, shape); });
  }
  return joined;
}

void join_outputs(int64_t sample, const std::vector<Tensor>& outputs, std::vector<Tensor>& joined) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::span<const std::byte> bytes = outputs[i].bytes();
    std::ranges::copy(bytes, joined[i].bytes().subspan(sample * bytes.size()).begin());
  }
}

}  // namespace

std::vector<Tensor> predict(const Model& model, const Samples& samples,
                            const EvaluateOptions& options) {
  std::vector<Tensor> joined = room_for_outputs(model, samples);
  run_samples(model, samples, options, "running",
              [&](int64_t sample, const auto& outputs) { join_outputs(sample, outputs, joined); });
  return joined;
}

std::vector<Tensor> predict(Stream& stream, const Samples& frames, const Progress& progress) {
  std::vector<Tensor> joined = room_for_outputs(stream.model(), frames);
  for (int64_t frame = 0; frame < frames.size(); ++frame) {
    join_outputs(frame, stream.run(frames.read(frame)), joined);
    if (progress) progress("running", frame + 1, frames.size());
  }
  return joined;
}

std::vector<double> values_of(const Tensor& joined, const TensorInfo& output, int64_t sample) {
  std::vector<double> values(element_count(output.shape));
  int64_t index = sample * std::ssize(values);
  if (sample < 0 || index + std::ssize(values) > joined.size()) {
    refuse("output '{}' has no sample {}", output.name, sample);
  }
  for (double& value : values) {
    value = joined.get(index++);
    if (output.scale != 0) value = (value - output.zero_point) * output.scale;
  }
  return values;
}

std::vector<int> top_classes(const std::vector<double>& scores, int64_t count) {
  std::vector<int> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto kept_end = order.begin() + std::clamp<int64_t>(count, 0, std::ssize(order));
  const auto rank = [&](int i) {
    return std::pair(std::isnan(scores[i]) ? INFINITY : -scores[i], i);
  };
  std::ranges::partial_sort(order, kept_end, {}, rank);
  order.erase(kept_end, order.end());
  return order;
}

bool is_row_of_scores(const TensorInfo& output) {
  const auto is_long = [](int64_t size) { return size != 1; };
  return std::ranges::count_if(output.shape, is_long) <= 1 && element_count(output.shape) > 0;
}

}  // namespace dunnock
