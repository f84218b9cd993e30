#include "mcu/emulator/device.h"

#include "core/files.h"
#include "mcu/emulator/harness.h"
#include "mcu/print/print.h"

namespace dunnock::mcu {

struct Device::Answer {
  std::vector<std::pair<board::Band, std::string>> bands;
  board::Report report;
  std::vector<Tensor> outputs;
};

Device::Device(Firmware firmware, const DeviceOptions& options)
    : firmware_(std::move(firmware)),
      program_(board_for(firmware_.target.name),
               with_harness(print_firmware(firmware_, {.name = "model"}), "board_harness.cpp"),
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
  answer.report = take_report(message);
  for (const ValueId id : graph.outputs) {
    answer.outputs.emplace_back(graph[id].encoding.dtype, graph[id].shape,
                                as_bytes(take_bytes(message, graph[id].bytes())));
  }
  return answer;
}

DeviceRun Device::run(std::span<const Tensor> inputs) const {
  Answer answer = ask(board::Request::kRun, inputs);
  return {.outputs = std::move(answer.outputs),
          .instructions = instructions_in(program_.board(), answer.report.call),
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

std::vector<int64_t> Device::layer_instructions(std::span<const Tensor> inputs,
                                                int64_t total) const {
  const Answer answer = ask(board::Request::kProfile, inputs);
  const auto length = [&](const board::Band& band) {
    return instructions_between(program_.board(), band.start, band.end);
  };
  int64_t excess = -total;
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
