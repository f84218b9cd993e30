#include "cpu/engine.h"
#include "workflows/verify/backend.h"

namespace dunnock {
namespace {

class HostProgram : public Program {
 public:
  HostProgram(const Graph& graph, cpu::EngineOptions options) : engine_(graph, options) {}

  std::vector<Tensor> run(std::span<const Tensor> inputs) const override {
    return engine_.run(inputs);
  }
  std::vector<Tensor> trace(std::span<const Tensor> inputs) const override {
    return engine_.trace(inputs);
  }

 private:
  cpu::Engine engine_;
};

class HostBackend : public Backend {
 public:
  explicit HostBackend(cpu::EngineOptions options) : options_(options) {}

  std::string name() const override { return std::string(name_of(options_.isa)); }
  std::unique_ptr<Program> compile(const Graph& graph) const override {
    return std::make_unique<HostProgram>(graph, options_);
  }
  std::optional<std::vector<int8_t>> requantize(const Requantization& channel,
                                                std::span<const int64_t> sums) const override {
    return cpu::requantize(options_.isa, channel, sums);
  }

 private:
  cpu::EngineOptions options_;
};

}  // namespace

Backends host_backends(int threads) {
  Backends backends;
  for (const Isa isa : available_isas()) {
    backends.push_back(std::make_unique<HostBackend>(cpu::EngineOptions{isa, threads}));
  }
  return backends;
}

}  // namespace dunnock
