#include "mcu/training/checkpoint.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.h"
#include "core/files.h"

namespace dunnock::mcu {
namespace {

using firmware::CheckpointHeader;

template <typename Values>
void add_to_crc(uint32_t& crc, const Values& values) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  crc = firmware::continue_crc(crc, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

uint32_t model_crc(const Graph& graph) {
  uint32_t crc = 0;
  for (const Node& node : graph.nodes) {
    if (!node.is<Conv>() && !node.is<Dense>()) continue;
    for (const int input : {1, 2}) add_to_crc(crc, graph[node.inputs[input]].constant->bytes());
    for (const ValueId id : {node.inputs[0], node.inputs[1], node.output}) {
      add_to_crc(crc, graph[id].shape);
      for (int64_t channel = 0; channel < (id == node.inputs[1] ? graph[id].shape[0] : 1);
           ++channel) {
        if (!graph[id].is_quantized()) break;
        add_to_crc(crc, std::array{graph[id].encoding.scale(channel)});
        add_to_crc(crc, std::array{graph[id].encoding.zero_point(channel)});
      }
    }
  }
  return crc;
}

uint32_t layout_crc(const training::TrainingGraph& graph) {
  uint32_t crc = 0;
  add_to_crc(crc, std::array{static_cast<int>(graph.objective.loss), graph.accumulation});
  for (const training::TrainedLayer& layer : graph.layers) {
    add_to_crc(crc, std::array<int64_t, 4>{layer.biases.offset, layer.bias_shift,
                                           layer.weights.offset, layer.weights.element_bytes});
    add_to_crc(crc, layer.input_channels);
  }
  return crc;
}

}  // namespace

CheckpointHeader checkpoint_header(const training::TrainingGraph& graph, std::string_view recipe) {
  return {CheckpointHeader::kMagic,
          CheckpointHeader::kVersion,
          {model_crc(graph.forward), layout_crc(graph)},
          static_cast<uint32_t>(recipe.size()),
          static_cast<uint32_t>(graph.layout.state_bytes)};
}

std::vector<Checkpoint> find_checkpoints(std::string_view flash) {
  constexpr std::string_view kMagic = "DNCK";
  std::vector<Checkpoint> found;
  // Slots do not overlap, so no real copy needs more checking than this.
  int64_t bytes_to_check = 4 * std::ssize(flash);
  for (size_t at = flash.find(kMagic); at != std::string_view::npos && bytes_to_check > 0;
       at = flash.find(kMagic, at + 1)) {
    CheckpointHeader header{};
    std::memcpy(&header, &flash[at], std::min(sizeof header, flash.size() - at));
    if (header.total_bytes() > flash.size() - at) continue;
    const std::string_view bytes = flash.substr(at, header.total_bytes());
    bytes_to_check -= std::ssize(bytes);
    uint32_t crc = 0;
    add_to_crc(crc, bytes);
    if (crc != firmware::kCrcOfWhole) continue;
    if (header.version != CheckpointHeader::kVersion) {
      refuse("is a checkpoint of version {}, but this dunnock reads version {}", header.version,
             CheckpointHeader::kVersion);
    }
    found.push_back({header, bytes.substr(sizeof header, header.recipe_bytes),
                     bytes.substr(sizeof header + header.recipe_bytes, header.state_bytes)});
  }
  if (found.empty() && flash.find(kMagic) == std::string_view::npos)
    refuse("holds no checkpoint. Give a binary copy of the flash that the firmware saves to");
  if (found.empty()) refuse("holds a checkpoint that is damaged or cut short, and no whole one");
  std::ranges::stable_sort(found, std::greater(),
                           [](const Checkpoint& one) { return one.header.sequence; });
  return found;
}

}  // namespace dunnock::mcu
