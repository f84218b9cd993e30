#include "mcu/device.h"

#include <cstring>

#include "core/error.h"
#include "core/files.h"

namespace dunnock::mcu {
namespace {

std::vector<SourceFile> sources_with_harness(const Firmware& firmware) {
  std::vector<SourceFile> sources = print_firmware(firmware, {.name = "model"});
  sources.push_back(board_file("board_harness.cpp"));
  return sources;
}

ProgramOptions harness_options(const DeviceOptions& options) {
  ProgramOptions program = options.program;
  program.macros.emplace_back("MODEL_ARENA_ATTRIBUTE=__attribute__((section(\".arena\")))");
  if (options.runs_self_test) program.macros.emplace_back("BOARD_SELF_TEST");
  return program;
}

template <typename T>
void put(std::string& message, T value) {
  message.append(reinterpret_cast<const char*>(&value), sizeof value);
}

std::string_view take_bytes(std::string_view& message, size_t count) {
  ensure(count <= message.size(), "the board's answer is whole");
  const std::string_view bytes = message.substr(0, count);
  message.remove_prefix(count);
  return bytes;
}

template <typename T>
T take(std::string_view& message) {
  T value;
  std::memcpy(&value, take_bytes(message, sizeof value).data(), sizeof value);
  return value;
}

}  // namespace

struct Device::Answer {
  std::vector<std::pair<board::Band, std::string>> bands;
  board::Report report;
  std::vector<Tensor> outputs;
};

Device::Device(Firmware firmware, const DeviceOptions& options)
    : firmware_(std::move(firmware)),
      program_(board_for(firmware_.target.name), sources_with_harness(firmware_),
               harness_options(options)) {}

Device::Answer Device::ask(board::Request request, std::span<const Tensor> inputs) const {
  const Graph& graph = firmware_.graph;
  ensure(inputs.size() == graph.inputs.size(), "the device is given each of its inputs");
  std::string question;
  put(question, request);
  for (size_t i = 0; i < inputs.size(); ++i) {
    ensure(std::ssize(inputs[i].bytes()) == graph[graph.inputs[i]].bytes(), "an input fits");
    put<uint32_t>(question, inputs[i].bytes().size());
    question += as_chars(inputs[i].bytes());
  }
  for (const ValueId id : graph.outputs) put<uint32_t>(question, graph[id].bytes());

  const std::string sent = program_.run(question);
  std::string_view message = sent;
  Answer answer;
  for (board::Band band; (band = take<board::Band>(message)).layer != board::Band::kNoMore;) {
    answer.bands.emplace_back(band, take_bytes(message, band.bytes));
  }
  answer.report = take<board::Report>(message);
  ensure(answer.report.guards_are_whole != 0, "the firmware writes nothing beside its arena");
  ensure(answer.report.self_test == -1, "the firmware passes its self-test");
  for (const ValueId id : graph.outputs) {
    answer.outputs.emplace_back(graph[id].encoding.dtype, graph[id].shape,
                                as_bytes(take_bytes(message, graph[id].bytes())));
  }
  return answer;
}

DeviceRun Device::run(std::span<const Tensor> inputs) const {
  Answer answer = ask(board::Request::kRun, inputs);
  return {.outputs = std::move(answer.outputs),
          .instructions = program_.board().instructions_in(answer.report.call),
          .flash_bytes = answer.report.flash_bytes,
          .static_bytes = answer.report.static_bytes,
          .stack_bytes = answer.report.call.stack_bytes};
}

std::vector<Tensor> Device::trace(std::span<const Tensor> inputs) const {
  const Graph& graph = firmware_.graph;
  const Answer answer = ask(board::Request::kTrace, inputs);
  std::vector<Tensor> values(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  for (size_t i = 0; i < answer.outputs.size(); ++i) values[graph.outputs[i]] = answer.outputs[i];
  for (const Layer& layer : firmware_.layers) {
    values[layer.output] = Tensor(graph[layer.output].encoding.dtype, graph[layer.output].shape);
  }
  for (const auto& [band, bytes] : answer.bands) {
    const std::span<std::byte> whole = values[firmware_.layers.at(band.layer).output].bytes();
    ensure(band.offset >= 0 && band.offset + bytes.size() <= whole.size(),
           "a band lies in its tensor");
    std::ranges::copy(as_bytes(bytes), whole.begin() + band.offset);
  }
  return values;
}

std::vector<int64_t> Device::layer_instructions(std::span<const Tensor> inputs) const {
  const Answer answer = ask(board::Request::kProfile, inputs);
  const auto length = [&](const board::Band& band) {
    return program_.board().instructions_between(band.start, band.end);
  };
  int64_t excess = -run(inputs).instructions;
  for (const auto& entry : answer.bands) excess += length(entry.first);

  std::vector<int64_t> counts(firmware_.layers.size());
  int64_t bands_left = std::ssize(answer.bands);
  for (const auto& entry : answer.bands) {
    const int64_t share = excess / bands_left--;
    excess -= share;
    counts.at(entry.first.layer) += length(entry.first) - share;
  }
  return counts;
}

}  // namespace dunnock::mcu
