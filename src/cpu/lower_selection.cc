// Where, Lookup, Scatter and TopIndices, and elementwise operators on integers and bools. Their
// tensors are small or only copied, so plain loops over plain memory serve.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/error.h"
#include "cpu/lowering.h"
#include "graph/operand_types.h"

namespace dunnock::cpu {
namespace {

/// Calls visit(T{}) with the type in which the engine holds a value's elements.
template <typename Visit>
void with_element_type(const Encoding& encoding, Visit&& visit) {
  switch (encoding.dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kInt8:
      return encoding.is_quantized() ? visit(uint8_t{}) : visit(int8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    default:
      return visit(uint8_t{});
  }
}

/// As Tensor::set stores it.
template <typename T>
T stored_as(double value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    value = std::max(value, static_cast<double>(Limits::min()));
  }
  return static_cast<T>(value);
}

/// A tensor in row-major order, as a step finds it.
struct PlainTensor {
  Encoding encoding;
  BufferId buffer = -1;
  std::shared_ptr<const Tensor> constant;

  const std::byte* data(const Work& work) const {
    return constant ? constant->bytes().data() : work[buffer];
  }

  /// Reads elements `stride` apart. Codes keep their order, but not their values.
  void load(const Work& work, int64_t first, int64_t stride, std::span<double> values) const {
    with_element_type(encoding, [&]<typename T>(T) {
      const T* from = reinterpret_cast<const T*>(data(work)) + first;
      for (int64_t i = 0; i < std::ssize(values); ++i)
        values[i] = static_cast<double>(from[i * stride]);
    });
  }

  void store(const Work& work, int64_t first, std::span<const double> values) const {
    with_element_type(encoding, [&]<typename T>(T) {
      if (encoding.dtype == DType::kBool) {
        std::ranges::transform(values, work.as<T>(buffer) + first, [](double x) { return x != 0; });
      } else {
        std::ranges::transform(values, work.as<T>(buffer) + first, stored_as<T>);
      }
    });
  }

  /// Element i as an index on an axis of this size.
  int64_t index(const Work& work, int64_t i, int64_t size) const {
    const std::byte* from = data(work);
    return resolve_index(encoding.dtype == DType::kInt32
                             ? reinterpret_cast<const int32_t*>(from)[i]
                             : reinterpret_cast<const int64_t*>(from)[i],
                         size);
  }
};

/// The output as rows that are as long as broadcasting allows, and where each input has each row.
class BroadcastRows {
 public:
  BroadcastRows(const Graph& graph, const Node& node) : shape_(graph[node.output].shape) {
    for (const ValueId id : node.inputs)
      strides_.push_back(StridedView::broadcast(graph[id].shape, shape_).strides);
    steps_.resize(strides_.size());
    for (; !shape_.empty() && extends_row(shape_.size() - 1); shape_.pop_back()) {
      for (size_t i = 0; length_ == 1 && i < steps_.size(); ++i)
        steps_[i] = strides_[i][shape_.size() - 1];
      length_ *= shape_.back();
    }
    count_ = element_count(shape_);
  }

  int64_t count() const { return count_; }
  int64_t length() const { return length_; }
  int64_t step(size_t input) const { return steps_[input]; }

  int64_t start(size_t input, int64_t row) const {
    int64_t position = 0;
    for (size_t axis = shape_.size(); axis-- > 0; row /= shape_[axis])
      position += row % shape_[axis] * strides_[input][axis];
    return position;
  }

 private:
  bool extends_row(size_t axis) const {
    for (size_t i = 0; i < strides_.size(); ++i) {
      if (length_ > 1 && shape_[axis] > 1 && strides_[i][axis] != steps_[i] * length_) return false;
    }
    return true;
  }

  Shape shape_;
  std::vector<std::vector<int64_t>> strides_;
  std::vector<int64_t> steps_;
  int64_t length_ = 1;
  int64_t count_ = 1;
};

class PlainLowering {
 public:
  PlainLowering(Planner& planner, int index)
      : planner_(planner), graph_(planner.graph), index_(index), node_(graph_.nodes[index]) {}

  bool operator()(const Identity& /*op*/) {
    return map([](double x, double) { return x; });
  }
  bool operator()(const Unary& op) {
    return map([op](double x, double) { return op.apply(x).rounded(); });
  }
  bool operator()(const Binary& op) {
    return map([op](double a, double b) { return op.apply(a, b).rounded(); });
  }

  bool operator()(const Select& /*op*/) {
    if (!only_copies()) return false;
    const BroadcastRows rows(graph_, node_);
    return add("select", [rows](const Work& work, const auto& inputs, const PlainTensor& output) {
      with_element_type(output.encoding, [&]<typename T>(T) {
        for (int64_t row = 0; row < rows.count(); ++row) {
          const std::byte* holds = inputs[0].data(work) + rows.start(0, row);
          const T* a = reinterpret_cast<const T*>(inputs[1].data(work)) + rows.start(1, row);
          const T* b = reinterpret_cast<const T*>(inputs[2].data(work)) + rows.start(2, row);
          T* to = work.as<T>(output.buffer) + row * rows.length();
          const std::array steps = {rows.step(0), rows.step(1), rows.step(2)};
          for (int64_t i = 0, end = rows.length(); i < end; ++i)
            to[i] = holds[i * steps[0]] != std::byte{} ? a[i * steps[1]] : b[i * steps[2]];
        }
      });
    });
  }

  bool operator()(const Lookup& op) {
    if (!only_copies()) return false;
    const Value& table = graph_[node_.inputs[0]];
    const int64_t outers = extent(table.shape, 0, op.table_axis);
    const int64_t size = table.shape[op.table_axis];
    const int64_t run = extent(table.shape, op.table_axis + 1, table.shape.size());
    const int64_t count = graph_[node_.inputs[1]].size();
    keeps_codes_ = outers == 1 && table.encoding.dtype == DType::kInt8 &&
                   (!table.encoding.is_per_axis() ||
                    (table.encoding.is_scaled_by_row() && op.table_axis == 0));
    return add("lookup", [=](const Work& work, const auto& inputs, const PlainTensor& output) {
      const auto bytes = static_cast<int64_t>(run * size_of(output.encoding.dtype));
      const Encoding& encoding = inputs[0].encoding;
      for (int64_t to = 0; to < outers * count; ++to) {
        const int64_t row = to / count * size + inputs[1].index(work, to % count, size);
        if (!encoding.is_quantized()) {
          std::memcpy(work[output.buffer] + to * bytes, inputs[0].data(work) + row * bytes, bytes);
          continue;
        }
        const int8_t* codes = reinterpret_cast<const int8_t*>(inputs[0].data(work)) + row * run;
        std::transform(codes, codes + run, work.as<float>(output.buffer) + to * run,
                       [scale = encoding.scale(row), zero = encoding.zero_point(row)](int8_t code) {
                         return static_cast<float>(code - zero) * scale;
                       });
      }
    });
  }

  bool operator()(const Scatter& op) {
    if (!only_copies()) return false;
    const int64_t rows = graph_[node_.output].shape[0];
    const int64_t run = graph_[node_.output].size() / rows;
    const int64_t count = graph_[node_.inputs[1]].size();
    return add("scatter", [=](const Work& work, const auto& inputs, const PlainTensor& output) {
      with_element_type(output.encoding, [&]<typename T>(T) {
        T* table = work.as<T>(output.buffer);
        std::memcpy(table, inputs[0].data(work), rows * run * sizeof(T));
        const T* update = reinterpret_cast<const T*>(inputs[2].data(work));
        for (int64_t i = 0; i < count; ++i) {
          for (T& held : std::span(table + inputs[1].index(work, i, rows) * run, run))
            held =
                stored_as<T>(op.merged(static_cast<double>(held), static_cast<double>(*update++)));
        }
      });
    });
  }

  bool operator()(const TopIndices& op) {
    const Shape& shape = graph_[node_.inputs[0]].shape;
    const int64_t size = shape[op.axis];
    const int64_t run = extent(shape, op.axis + 1, shape.size());
    const int64_t lines = element_count(shape) / size;
    const BufferId scratch = scratch_ = planner_.scratch(size * 16);
    return add("rank", [=](const Work& work, const auto& inputs, const PlainTensor& output) {
      const std::span values(work.as<double>(scratch), size);
      const std::span order(work.as<int64_t>(scratch) + size, size);
      with_element_type(output.encoding, [&]<typename T>(T) {
        for (int64_t line = 0; line < lines; ++line) {
          inputs[0].load(work, line / run * size * run + line % run, run, values);
          op.rank(values, order);
          T* to = work.as<T>(output.buffer) + line / run * op.count * run + line % run;
          for (int64_t i = 0; i < op.count; ++i) to[i * run] = static_cast<T>(order[i]);
        }
      });
    });
  }

  bool operator()(const auto& /*other*/) { return false; }

 private:
  /// Whether the output's elements are the data's, once its real constants are float32.
  bool only_copies() const {
    const Value& output = graph_[node_.output];
    return node_.clamp.is_open() && !output.is_quantized() &&
           std::ranges::all_of(data_inputs(node_.op, node_.inputs), [&](ValueId id) {
             const Value& value = graph_[id];
             const bool becomes_float = value.is_constant() && !value.is_plain_integer();
             return (becomes_float ? Encoding{} : value.encoding) == output.encoding;
           });
  }

  template <typename Function>
  bool map(Function function) {
    const auto has_codes = [&](ValueId id) {
      return graph_[id].is_quantized() && !graph_[id].is_constant();
    };
    if (has_codes(node_.output) || std::ranges::any_of(node_.inputs, has_codes)) return false;
    const BroadcastRows rows(graph_, node_);
    const Clamp clamp = node_.clamp;
    return add("elementwise", [=](const Work& work, const auto& inputs, const PlainTensor& output) {
      constexpr int64_t kChunk = 256;
      std::array<std::array<double, kChunk>, 2> values{};
      for (int64_t row = 0; row < rows.count(); ++row) {
        for (int64_t at = 0; at < rows.length(); at += kChunk) {
          const size_t count = std::min(kChunk, rows.length() - at);
          for (size_t i = 0; i < inputs.size(); ++i)
            inputs[i].load(work, rows.start(i, row) + at * rows.step(i), rows.step(i),
                           {values[i].data(), count});
          for (size_t i = 0; i < count; ++i)
            values[0][i] =
                std::clamp<double>(function(values[0][i], values[1][i]), clamp.min, clamp.max);
          output.store(work, row * rows.length() + at, {values[0].data(), count});
        }
      }
    });
  }

  PlainTensor read(ValueId id) {
    const Value& value = graph_[id];
    if (!value.is_constant())
      return {value.encoding, planner_.read(id, Arrangement::kPlain, Access::kExact).buffer};
    if (value.is_plain_integer() || value.encoding == Encoding{} || keeps_codes_)
      return {value.encoding, -1, value.constant};
    return {{}, -1, std::make_shared<const Tensor>(dequantized(*value.constant, value.encoding))};
  }

  /// run(work, inputs, output) is the step.
  bool add(
      std::string kernel,
      std::function<void(const Work&, const std::vector<PlainTensor>&, const PlainTensor&)> run) {
    std::vector<PlainTensor> inputs;
    std::vector<BufferId> buffers = {scratch_};
    for (const ValueId id : node_.inputs) buffers.push_back(inputs.emplace_back(read(id)).buffer);
    const Stored stored = planner_.create(node_.output, Arrangement::kPlain, Access::kExact);
    buffers.push_back(stored.buffer);
    const PlainTensor output{graph_[node_.output].encoding, stored.buffer};
    planner_.add(
        {{std::move(kernel)},
         [inputs, output, run = std::move(run), place = fmt::format("node '{}'", node_.name)](
             const Work& work) { within(place, [&] { run(work, inputs, output); }); }},
        buffers);
    planner_.complete({index_}, stored);
    return true;
  }

  Planner& planner_;
  const Graph& graph_;
  int index_;
  const Node& node_;
  BufferId scratch_ = -1;
  /// Whether the step reads a constant's int8 codes as they are.
  bool keeps_codes_ = false;
};

}  // namespace

bool lower_plainly(Planner& planner, int index) {
  const Graph& graph = planner.graph;
  const Node& node = graph.nodes[index];
  const auto is_beyond_us = [&](ValueId id) {
    const Value& value = graph[id];
    return value.size() == 0 || (!value.is_constant() && value.encoding.dtype == DType::kFloat16);
  };
  if (is_beyond_us(node.output) || std::ranges::any_of(node.inputs, is_beyond_us)) return false;
  return std::visit(PlainLowering(planner, index), node.op);
}

}  // namespace dunnock::cpu
