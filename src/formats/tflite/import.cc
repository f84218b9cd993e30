#include "formats/tflite/import.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "core/error.h"
#include "formats/compose/math.h"
#include "formats/constants.h"
#include "formats/tflite/tflite_node.h"

namespace dunnock::tflite {
namespace {

constexpr int64_t kOmitted = -1;
constexpr int kMaxSubgraphDepth = 8;

Declaration declaration_of(const ModelFile& file, int64_t tensor) {
  const Value value = file.declaration(tensor);
  Declaration declared{value.name, value.encoding, value.shape,
                       std::vector<std::string>(value.shape.size())};
  const Shape signature = file.signature(tensor);
  for (size_t axis = 0; axis < signature.size(); ++axis) {
    // The converter stores 1 for a size that it does not know.
    if (signature[axis] < 0 && value.shape[axis] <= 1) declared.shape[axis] = -1;
  }
  if (!signature.empty() && signature[0] < 0) {
    declared.shape[0] = -1;
    declared.size_names[0] = "batch";
  }
  return declared;
}

/// What the subgraphs of one model share.
struct SharedImport {
  SharedImport(bool has_free_batch, int64_t file_bytes) : builder(has_free_batch, file_bytes) {}

  Builder builder;
  Variables variables{builder};
  /// By subgraph and tensor, so that the rounds of a loop share their weights.
  std::map<std::pair<int64_t, int64_t>, ValueId> constants;
  int64_t subgraphs_imported = 0;
};

class SubgraphImport : public Scope {
 public:
  SubgraphImport(const ModelFile& file, int64_t index, SharedImport& shared)
      : file_(file.subgraph(index)), index_(index), shared_(shared), builder_(shared.builder) {}

  void add_model(const std::vector<Shape>& shapes) {
    const Shape* shape = shapes.data();
    for (const int64_t tensor : file_.inputs()) {
      within(fmt::format("input '{}'", file_.name(tensor)), [&] { add_input(tensor, *shape++); });
    }
    for (const schema::Operator* op : file_.operators()) add_node(*op);
    builder_.expect_no_faults();
    for (const int64_t tensor : file_.outputs()) {
      const Value declared = file_.declaration(tensor);
      within(fmt::format("output '{}'", declared.name), [&] {
        ValueId result = value(tensor);
        if (has_wide_codes(declared.encoding))
          result = builder_.from_float32(result, declared.encoding);
        builder_.output(declared.name, result, declared.encoding.dtype);
      });
    }
    shared_.variables.add_outputs();
  }

  const ModelFile& file() const override { return file_; }
  Variables& variables() override { return shared_.variables; }

  std::vector<ValueId> import_subgraph(int64_t index, const std::vector<ValueId>& inputs) override {
    // A round of a loop takes two.
    if (depth_ == kMaxSubgraphDepth || ++shared_.subgraphs_imported > 3 * kMaxUnrolledSteps)
      refuse("its subgraphs are nested more than {} deep, or called too often", kMaxSubgraphDepth);
    SubgraphImport inner(file_, index, shared_);
    inner.depth_ = depth_ + 1;
    return inner.add_subgraph(inputs);
  }

  void assign(int64_t tensor, ValueId value) override {
    if (!file_.is_variable(tensor)) refuse("its state '{}' is not a variable", file_.name(tensor));
    shared_.variables.assign(handle_of(tensor), value);
  }

 private:
  std::vector<ValueId> add_subgraph(const std::vector<ValueId>& inputs) {
    const std::vector<int64_t> tensors = file_.inputs();
    if (inputs.size() != tensors.size())
      refuse("its subgraph has {} inputs, but is given {}", tensors.size(), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) define(tensors[i], inputs[i]);
    for (const schema::Operator* op : file_.operators()) add_node(*op);
    if (has_faults_) refuse("its subgraph has a node that is refused");
    std::vector<ValueId> results;
    for (const int64_t tensor : file_.outputs()) results.push_back(value(tensor));
    return results;
  }

  int64_t handle_of(int64_t tensor) {
    return shared_.variables.handle(fmt::format("{}:{}", index_, tensor), file_.name(tensor));
  }

  void add_input(int64_t tensor, const Shape& shape) {
    const Value declared = file_.declaration(tensor);
    const ValueId input = builder_.input(declared.name, shape, declared.encoding);
    define(tensor, has_wide_codes(declared.encoding) ? builder_.as_float32(input) : input);
  }

  void add_node(const schema::Operator& op) {
    const std::string type = file_.type_of(op);
    const Importer importer = find_importer(type);
    const std::vector<int64_t> inputs = integers_of(op.inputs());
    const std::vector<int64_t> outputs = integers_of(op.outputs());
    const auto is_lost = [&](int64_t tensor) { return lost_.contains(tensor); };
    if (importer != nullptr && std::any_of(inputs.begin(), inputs.end(), is_lost)) {
      return lose_outputs(inputs, outputs);
    }

    // Operators have no names, so they go by their first output.
    const bool is_imported =
        builder_.import_node(outputs.empty() ? "" : file_.name(outputs[0]), type, [&] {
          if (importer == nullptr) builder_.refuse_operator();
          const bool is_statement = type == "ASSIGN_VARIABLE" || type == "CALL_ONCE";
          if (outputs.empty() != is_statement) refuse("it has {} outputs", outputs.size());
          TfliteNode node(builder_, values(inputs), op,
                          is_statement ? Encoding{} : activation_encoding(outputs[0]), *this);
          if (is_statement) return static_cast<void>(importer(node));
          if (has_wide_codes(file_.declaration(outputs[0]).encoding)) dequantize_bias(node, inputs);
          const std::vector<ValueId> results = node.all_results(
              file_.is_complex(outputs[0]) ? import_complex(node, type) : importer(node));
          if (results.size() != outputs.size())
            refuse("it has {} outputs, but gives {}", outputs.size(), results.size());
          for (size_t i = 0; i < outputs.size(); ++i)
            define(outputs[i], stored_as_declared(results[i], outputs[i]));
        });
    if (!is_imported) return lose_outputs(inputs, outputs);
    for (const int64_t tensor : outputs)
      builder_.name_result(values_.at(tensor), file_.name(tensor));
  }

  Encoding activation_encoding(int64_t tensor) const {
    const Encoding encoding = file_.declaration(tensor).encoding;
    if (encoding.is_per_axis())
      refuse("its output has a scale for each channel, which only constants may have");
    return encoding.dtype == DType::kFloat16 || has_wide_codes(encoding) ? Encoding{} : encoding;
  }

  /// A layer with 16-bit activations is computed in float, and so needs its bias as real numbers.
  void dequantize_bias(TfliteNode& node, const std::vector<int64_t>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!node.has(i) || !builder_[node.input(i)].is_plain_integer()) continue;
      const std::vector<float> scales = file_.scales(inputs[i]);
      if (scales.empty()) continue;
      const ValueId steps = compose::cast(builder_, node.constant(i), DType::kFloat32);
      node.replace_input(i,
                         compose::apply(builder_, Binary::kMul, steps,
                                        builder_.constant(Tensor({std::ssize(scales)}, scales))));
    }
  }

  /// Operators that are composed of several work in float, and are quantized again here.
  ValueId stored_as_declared(ValueId result, int64_t tensor) {
    const Encoding declared = activation_encoding(tensor);
    const Value& value = builder_[result];
    if (const Encoding wide = file_.declaration(tensor).encoding; has_wide_codes(wide)) {
      const auto real = [&](int32_t code) {
        return wide.scale() * static_cast<float>(code - wide.zero_point());
      };
      return builder_.add(Identity{}, {result}, declared, {real(INT16_MIN), real(INT16_MAX)});
    }
    // Any node may read a constant as it is, so dequantized weights stay small.
    if (value.encoding == declared || (declared == Encoding{} && is_real_constant(value)))
      return result;
    return builder_.add(Identity{}, {result}, declared);
  }

  /// The file declares what a refused node would give, so the nodes after it are still checked.
  void lose_outputs(const std::vector<int64_t>& inputs, const std::vector<int64_t>& outputs) {
    has_faults_ = true;
    const bool reads_activation = std::any_of(inputs.begin(), inputs.end(), [&](int64_t tensor) {
      return values_.contains(tensor) && !builder_[values_.at(tensor)].is_constant();
    });
    for (const int64_t tensor : outputs) {
      const auto stand_in = reads_activation
                                ? builder_.placeholder([&] { return file_.declaration(tensor); })
                                : std::nullopt;
      if (stand_in) {
        values_[tensor] = *stand_in;
      } else {
        lost_.insert(tensor);
      }
    }
  }

  void define(int64_t tensor, ValueId id) {
    if (!values_.emplace(tensor, id).second) refuse("'{}' is defined twice", file_.name(tensor));
  }

  ValueId value(int64_t tensor) {
    if (const auto found = values_.find(tensor); found != values_.end()) return found->second;
    if (file_.is_variable(tensor))
      return shared_.variables.read(handle_of(tensor), {.shape = file_.declaration(tensor).shape});
    const std::pair key(index_, tensor);
    if (const auto found = shared_.constants.find(key); found != shared_.constants.end())
      return found->second;
    std::optional<Value> constant = file_.constant(tensor);
    if (!constant) refuse("nothing gives '{}' a value", file_.name(tensor));
    return shared_.constants[key] = builder_.constant(std::move(*constant));
  }

  SourceNode::Inputs values(const std::vector<int64_t>& tensors) {
    SourceNode::Inputs inputs;
    for (const int64_t tensor : tensors)
      inputs.push_back(tensor == kOmitted ? std::nullopt : std::optional(value(tensor)));
    return inputs;
  }

  ModelFile file_;
  int64_t index_;
  SharedImport& shared_;
  Builder& builder_;
  int depth_ = 0;
  bool has_faults_ = false;
  std::unordered_map<int64_t, ValueId> values_;
  /// What refused nodes would have given.
  std::unordered_set<int64_t> lost_;
};

}  // namespace

bool is_tflite(std::string_view bytes) {
  return bytes.size() >= 8 && schema::ModelBufferHasIdentifier(bytes.data());
}

ModelSource source_of(std::string_view bytes) {
  const ModelFile file(bytes);
  ModelSource source;
  for (const int64_t tensor : file.inputs()) source.inputs.push_back(declaration_of(file, tensor));
  for (const int64_t tensor : file.outputs())
    source.outputs.push_back(declaration_of(file, tensor));
  source.import_at = [file](const std::vector<Shape>& shapes, bool has_free_batch,
                            TransposedConstants* /*transposes*/) {
    SharedImport shared(has_free_batch, file.size());
    SubgraphImport(file, 0, shared).add_model(shapes);
    return std::move(shared.builder).finish();
  };
  return source;
}

}  // namespace dunnock::tflite
