#include "mcu/training/interface.h"

#include <fmt/format.h>

#include <array>

#include "core/files.h"
#include "mcu/print/text.h"
#include "mcu/training/checkpoint.h"

namespace dunnock::mcu {
namespace {

constexpr std::string_view kCommonHeader =
    R"(// Learning. The same samples, rates and seed give the same bytes here as with `dunnock train`.
// A function that fails returns one of these, and has changed nothing.
enum {{
  {NAME}_OK = 0,
  {NAME}_BAD_ARGUMENT = -1,
  {NAME}_NO_CHECKPOINT = -2,
  {NAME}_DAMAGED_CHECKPOINT = -3,
  {NAME}_FOREIGN_CHECKPOINT = -4,
  {NAME}_FLASH_FAILED = -5
}};

// All that has been learned. It starts as zeros, and every run uses it. Its first DELTA_BYTES are
// what weights_sha256 is the hash of.
#define {NAME}_STATE_BYTES {state_bytes}
#define {NAME}_DELTA_BYTES {delta_bytes}
extern uint8_t {name}_state[{NAME}_STATE_BYTES];

// As in plain SGD, for one sample: finite, and not negative. It starts at 0.001.
int {name}_set_rate(float rate);
// For the rounding of updates. It starts at 0.
void {name}_set_seed(uint32_t seed);
// Since the model was exported, or last forgot.
uint32_t {name}_steps(void);
// Goes back to the exported model. Checkpoints stay as they are.
void {name}_forget(void);

// The last loss, without floating point.
#define {NAME}_LOSS_UNIT {loss_unit}
uint64_t {name}_loss_units(void);

// A part of your flash, with room for at least two checkpoints, each rounded up to erase_bytes.
// With more, saves wear it evenly. Offsets are from its start, and callbacks return 0 if they worked.
#define {NAME}_CHECKPOINT_BYTES {checkpoint_bytes}
typedef struct {{
  void* context;
  uint32_t bytes;
  uint32_t erase_bytes;
  // A divisor of erase_bytes, and at most {NAME}_ARENA_BYTES.
  uint32_t write_bytes;
  // Any bytes.
  int (*read)(void* context, uint32_t offset, void* data, uint32_t bytes);
  // Always write_bytes at a multiple of that, once after each erasing, from data aligned to 4.
  int (*write)(void* context, uint32_t offset, const void* data, uint32_t bytes);
  // erase_bytes at a multiple of that.
  int (*erase)(void* context, uint32_t offset);
}} {name}_flash;

// A power cut at any moment leaves the last whole checkpoint. It writes over the inputs and outputs.
int {name}_save(const {name}_flash* flash);
// Takes the newest whole checkpoint. Only if the flash fails while that is copied, after it was
// read well once, does a failure change anything: the model then forgets.
int {name}_load(const {name}_flash* flash);

// A training step runs the model as {name}_run does, leaves the outputs, and then learns from the
// sample. Unless `loss` is null, it gets the loss from before the step.
)";

constexpr std::string_view kStatics = R"(}}  // namespace

uint8_t {name}_state[{NAME}_STATE_BYTES] __attribute__((aligned(4)));

namespace {{

RangeNow ranges[{gradients}];
Session the_session = {{{name}_state, ranges, {NAME}_DELTA_BYTES, {accumulation}, {classes}, 0.001F, 0,
                       Session::kPredicting, 0, nullptr, {{0, 0}}}};

struct Learning {{
  static DUNNOCK_INLINE Session& session() {{ return the_session; }}
}};
)";

constexpr std::string_view kCommonFunctions = R"(namespace {{

{recipe}
DUNNOCK_INLINE Checkpoints<{name}_flash> checkpoints_in(const {name}_flash& flash) {{
  return {{flash,
          {{CheckpointHeader::kMagic, CheckpointHeader::kVersion, {{{fingerprint}}},
           {recipe_bytes}, {NAME}_STATE_BYTES, 0, static_cast<uint32_t>(the_session.classes)}},
          {classes}, {most_classes}}};
}}

float last_loss() {{ return static_cast<float>(the_session.loss.total) * {NAME}_LOSS_UNIT; }}

DUNNOCK_INLINE int train({rows_and}float* loss) {{
  the_session.mode = Session::kTraining;
  run({user});
  the_session.mode = Session::kPredicting;
  ++the_session.steps();
  if (loss != nullptr) *loss = last_loss();
  return kOk;
}}

}}  // namespace

int {name}_set_rate(float rate) {{
  // By its bits, which -ffast-math cannot assume away. Those of a negative number are larger still.
  uint32_t bits;
  __builtin_memcpy(&bits, &rate, sizeof bits);
  if (bits >= 0x7f800000) return kBadArgument;
  the_session.rate = rate;
  return kOk;
}}

void {name}_set_seed(uint32_t seed) {{ the_session.seed = seed; }}
uint32_t {name}_steps(void) {{ return the_session.steps(); }}
uint64_t {name}_loss_units(void) {{ return the_session.loss.total; }}

void {name}_forget(void) {{
  __builtin_memset({name}_state, 0, {NAME}_STATE_BYTES);
  the_session.classes = {classes};
}}

int {name}_save(const {name}_flash* flash) {{
  if (flash == nullptr) return kBadArgument;
  return checkpoints_in(*flash).save(recipe, {name}_state, {name}_arena, {NAME}_ARENA_BYTES);
}}

int {name}_load(const {name}_flash* flash) {{
  if (flash == nullptr) return kBadArgument;
  return checkpoints_in(*flash).load({name}_state, the_session.classes);
}}
)";

struct LossInterface {
  std::string_view header;
  std::string_view functions;
};

constexpr LossInterface kForClasses = {
    R"(int {name}_train({rows_and}int label, float* loss);
// Runs the model, and returns the class in use that scores highest.
int {name}_predict({rows});

// Labels are below this count. Adding a class returns its label, or an error if there is no room.
#define {NAME}_MOST_CLASSES {most_classes}
int {name}_classes_in_use(void);
int {name}_add_class(void);
)",
    R"(int {name}_train({rows_and}int label, float* loss) {{
  if (label < 0 || label >= the_session.classes) return kBadArgument;
  the_session.label = label;
  return train({pass_rows}loss);
}}

int {name}_predict({rows}) {{
  run({user});
  int best = 0;
  for (int i = 1; i < the_session.classes; ++i) {{
    if ({name}_output()[i] > {name}_output()[best]) best = i;
  }}
  return best;
}}

int {name}_classes_in_use(void) {{ return the_session.classes; }}
int {name}_add_class(void) {{
  if (the_session.classes == {NAME}_MOST_CLASSES) return kBadArgument;
  return the_session.classes++;
}}
)"};

constexpr LossInterface kForTargets = {
    R"(// It takes a target for each output, from {name}_quantize_target.
int {name}_train({rows_and}const int32_t* targets, float* loss);
static inline int32_t {name}_quantize_target(float value) {{
  const float code = 256.0F * (value / {output_scale} + (float)({output_zero_point}));
  const float bounded = code > -1e8F ? (code < 1e8F ? code : 1e8F) : -1e8F;
  return (int32_t)(bounded < 0 ? bounded - 0.5F : bounded + 0.5F);
}}
)",
    R"(int {name}_train({rows_and}const int32_t* targets, float* loss) {{
  if (targets == nullptr) return kBadArgument;
  the_session.targets = targets;
  return train({pass_rows}loss);
}}
)"};

constexpr LossInterface kForReconstruction = {
    R"(#define {NAME}_RECONSTRUCTS 1
int {name}_train({rows_and}float* loss);
// Runs the model, and returns the mean squared difference between its input and its output.
float {name}_anomaly_score({rows});
)",
    R"(int {name}_train({rows_and}float* loss) {{ return train({pass_rows}loss); }}

float {name}_anomaly_score({rows}) {{
  run({user});
  return last_loss();
}}
)"};

std::string recipe_array(std::string recipe) {
  // C++ has no empty arrays.
  recipe += '\0';
  Text text;
  text.array(array_of("recipe", Tensor(DType::kUint8, {std::ssize(recipe)}, as_bytes(recipe))));
  return text.take();
}

}  // namespace

About with_learning(About about, const training::TrainingGraph& graph, const Firmware& firmware,
                    const LearningOptions& options) {
  const Loss loss = graph.objective.loss;
  const LossInterface& own = loss == Loss::kCrossEntropy  ? kForClasses
                             : loss == Loss::kReconstruct ? kForReconstruction
                                                          : kForTargets;
  const Value& output = graph.forward[graph.objective.output];
  const firmware::CheckpointHeader header = checkpoint_header(graph, options.recipe);
  const std::string name = identifier_for(about.name);
  const bool by_rows = firmware.target.input_by_rows;
  const std::string rows = name + "_row_reader read_row, void* context";
  const auto filled = [&](std::string_view text) {
    using fmt::arg;
    return fmt::format(
        fmt::runtime(text), arg("name", name), arg("NAME", upper_case(name)),
        arg("rows", by_rows ? rows : "void"), arg("rows_and", by_rows ? rows + ", " : ""),
        arg("pass_rows", by_rows ? "read_row, context, " : ""),
        arg("user", by_rows ? "{read_row, nullptr, context}" : "{nullptr, nullptr, nullptr}"),
        arg("state_bytes", graph.layout.state_bytes), arg("delta_bytes", graph.layout.delta_bytes),
        arg("gradients", graph.gradients.size()), arg("accumulation", graph.accumulation),
        arg("classes", output.size() - options.spare_classes), arg("most_classes", output.size()),
        arg("loss_unit", c_float(static_cast<float>(graph.objective.unit))),
        arg("output_scale", c_float(output.encoding.scale())),
        arg("output_zero_point", output.encoding.zero_point()),
        arg("checkpoint_bytes", header.total_bytes()),
        arg("fingerprint",
            fmt::format("{:#x}U, {:#x}U", header.fingerprint[0], header.fingerprint[1])),
        arg("recipe", recipe_array(options.recipe)), arg("recipe_bytes", options.recipe.size()));
  };
  about.learning_header = filled(kCommonHeader) + filled(own.header);
  about.learning_statics = filled(kStatics);
  about.learning_functions = filled(kCommonFunctions) + "\n" + filled(own.functions);
  return about;
}

}  // namespace dunnock::mcu
