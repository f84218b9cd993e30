#include "workflows/train/examples.h"

#include <algorithm>
#include <unordered_set>

#include "core/error.h"
#include "core/files.h"
#include "dunnock/evaluate.h"
#include "passes/traits.h"
#include "workflows/model_state.h"
#include "workflows/run_samples.h"

namespace dunnock {
namespace {

constexpr int64_t kKeptBytes = 256 << 20;

std::shared_ptr<const cpu::Engine> converter(const Value& from, const Encoding& to,
                                             cpu::EngineOptions options) {
  Graph graph;
  graph.outputs = {
      graph.add_node("to", Identity{}, {graph.add_input("from", from.shape, from.encoding)}, to)};
  options.threads = 1;
  return std::make_shared<const cpu::Engine>(std::move(graph), options);
}

template <typename Cell>
void reverse_rows(std::span<std::byte> bytes, int64_t width) {
  auto* row = reinterpret_cast<Cell*>(bytes.data());
  for (const Cell* end = row + bytes.size() / sizeof(Cell); row != end; row += width)
    std::reverse(row, row + width);
}

void mirror(Tensor& image, size_t axis) {
  const Shape& shape = image.shape();
  const int64_t cell =
      extent(shape, axis + 1, shape.size()) * static_cast<int64_t>(size_of(image.dtype()));
  if (cell == 1) return reverse_rows<std::byte>(image.bytes(), shape[axis]);
  // Reversing a row and then each of its cells leaves the cells whole.
  reverse_rows<std::byte>(image.bytes(), shape[axis] * cell);
  reverse_rows<std::byte>(image.bytes(), cell);
}

}  // namespace

Examples::Examples(const Model& model, Samples samples, Loss loss, const Progress& progress)
    : items(samples.size()), samples_(std::move(samples)) {
  const Graph& graph = model.state().graph();
  const int reader = Uses(graph).sole_reader(graph.inputs[0]);
  const Value* kept = &graph[graph.inputs[0]];
  if (graph.inputs.size() == 1 && reader != Uses::kNone &&
      is_quantize(graph, &graph.nodes[reader])) {
    const Value& codes = graph[graph.nodes[reader].output];
    pack_ = converter(*kept, codes.encoding, model.state().engine_options());
    unpack_ = converter(codes, kept->encoding, model.state().engine_options());
    kept = &codes;
  }
  constexpr int64_t kTensorOverhead = 128;
  int64_t bytes = kept->bytes() + kTensorOverhead;
  for (const ValueId id : std::span(graph.inputs).subspan(1)) bytes += graph[id].bytes();

  for_each_sample(size(), {.progress = progress}, "reading", [&](int64_t sample) {
    Example& example = items[sample] = {sample};
    std::vector<Tensor> inputs = decode(sample);
    example.hash = std::hash<std::string_view>()(as_chars(inputs[0].bytes()));
    if (sample < kKeptBytes / bytes) example.inputs = std::move(inputs);
    if (loss == Loss::kMeanSquaredError) example.targets = samples_.targets(sample);
  });
}

std::vector<Tensor> Examples::decode(int64_t sample) const {
  std::vector<Tensor> inputs = samples_.read(sample);
  return pack_ ? pack_->run(inputs) : inputs;
}

void Examples::read(int64_t index, bool mirrors, std::vector<Tensor>& inputs) const {
  const Example& example = items[index];
  std::vector<Tensor> stored = example.inputs.empty() ? decode(example.sample) : example.inputs;
  if (const std::optional<size_t> axis = samples_.width_axis(example.sample); mirrors && axis)
    mirror(stored[0], *axis);
  if (unpack_) return unpack_->run(stored, inputs);
  inputs = std::move(stored);
}

void Examples::set_labels(const std::vector<int>& outputs) {
  for (Example& example : items) example.label = outputs[samples_.label(example.sample)];
}

void Examples::remove_those_in(const Examples& other) {
  std::unordered_set<size_t> hashes;
  for (const Example& example : other.items) hashes.insert(example.hash);
  std::erase_if(items, [&](const Example& example) { return hashes.contains(example.hash); });
}

HeldOutScore score(const Model& model, const Examples& examples, Loss loss) {
  HeldOutScore result{.samples = examples.size()};
  if (examples.size() == 0) return result;
  const Graph& graph = model.state().graph();
  double total = 0;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  for (int64_t index = 0; index < examples.size(); ++index) {
    const Examples::Example& example = examples.items[index];
    examples.read(index, false, inputs);
    model.run(inputs, outputs);
    const std::vector<double> answers = reals_of(outputs[0], graph[graph.outputs[0]].encoding);
    if (loss == Loss::kCrossEntropy) {
      total += top_classes(answers, 1)[0] == example.label ? 100 : 0;
      continue;
    }
    const std::vector<double> targets =
        loss == Loss::kReconstruct
            ? reals_of(inputs[0], graph[graph.inputs[0]].encoding)
            : std::vector<double>(example.targets.begin(), example.targets.end());
    for (size_t i = 0; i < answers.size(); ++i)
      total += (answers[i] - targets[i]) * (answers[i] - targets[i]) /
               static_cast<double>(answers.size());
  }
  (loss == Loss::kCrossEntropy ? result.accuracy : result.error) =
      total / static_cast<double>(examples.size());
  return result;
}

}  // namespace dunnock
