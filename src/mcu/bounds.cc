#include "mcu/bounds.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/files.h"
#include "graph/state.h"

namespace dunnock::mcu {
namespace {

constexpr int64_t kStackBytes = 384;
constexpr int64_t kRunCodeBytes = 900;
constexpr int64_t kCallCodeBytes = 64;
/// With memcpy and memset.
constexpr int64_t kStateCodeBytes = 800;

int64_t state_flash_bytes(const Graph& graph) {
  int64_t bytes = has_state(graph) ? kStateCodeBytes : 0;
  for (const auto& first : graph.first_state)
    bytes += 2 * kCallCodeBytes + (is_one_byte_repeated(*first) ? 0 : std::ssize(first->bytes()));
  return bytes;
}

}  // namespace

int64_t stack_bytes_of(const Firmware& firmware) {
  int64_t extra = 0;
  for (const Layer& layer : firmware.layers) {
    for (const Kernel& kernel : layer.kernels) extra = std::max(extra, kernel.extra_stack_bytes);
  }
  return kStackBytes + round_up(extra, 8);
}

int64_t flash_bytes_of(const Firmware& firmware) {
  constexpr int64_t kMostPadding = 7;
  std::map<std::string, int64_t> shared;
  SharedArrays arrays(firmware);
  int64_t bytes = kRunCodeBytes + state_flash_bytes(firmware.graph);
  for (const Layer& layer : firmware.layers) {
    bytes += kCallCodeBytes;
    for (const Kernel& kernel : layer.kernels) {
      bytes += kernel.code_bytes;
      shared.insert(kernel.routines.begin(), kernel.routines.end());
      for (const Array& array : kernel.arrays)
        bytes += arrays.earlier(array, {}) ? 0 : array.bytes() + kMostPadding;
      for (const Access& access : kernel.tensors) {
        const Value& value = firmware.graph[access.value];
        if (!value.is_constant()) continue;
        shared[fmt::format("constant {}", access.value)] = value.bytes() + kMostPadding;
      }
    }
  }
  for (const auto& [name, size] : shared) bytes += size;
  for (const Stage& stage : firmware.schedule.stages) {
    if (stage.end_task - stage.first_task > 1) bytes += turn_bytes(stage) * std::ssize(stage.steps);
  }
  return bytes;
}

std::optional<std::string> SharedArrays::earlier(const Array& array, const std::string& name) {
  if (is_learning_) return std::nullopt;
  const auto [found, is_new] = names_.try_emplace(
      {array.element_type, array.values.dtype(), as_chars(array.values.bytes())}, name);
  return is_new ? std::nullopt : std::optional(found->second);
}

bool is_one_byte_repeated(const Tensor& tensor) {
  const std::span<const std::byte> bytes = tensor.bytes();
  return !bytes.empty() && std::ranges::count(bytes, bytes[0]) == std::ssize(bytes);
}

int64_t turn_bytes(const Stage& stage) {
  const int64_t last_row = std::ranges::max(stage.steps, {}, &Step::first_row).first_row;
  return std::max<int64_t>(last_row, stage.end_task) <= UINT8_MAX ? 2 : 8;
}

}  // namespace dunnock::mcu
