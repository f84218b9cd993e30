#include "workflows/train/results.h"

#include <fmt/format.h>
#include <nettle/sha2.h>

#include <array>

#include "workflows/model_state.h"

namespace dunnock {

std::string weights_sha256(const training::State& state) {
  sha256_ctx hash{};
  std::array<uint8_t, SHA256_DIGEST_SIZE> digest{};
  sha256_init(&hash);
  sha256_update(&hash, state.deltas().size(), state.at<uint8_t>(0));
  sha256_digest(&hash, digest.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

Model trained_model(const training::TrainingGraph& graph, const training::State& state,
                    const RunOptions& options) {
  return model_of(training::trained_graph(graph, state), options);
}

}  // namespace dunnock
