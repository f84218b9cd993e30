// What verify() checks: anything that can run a graph and show the tensors that it wrote.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/requantization.h"
#include "dunnock/verify.h"
#include "graph/graph.h"

namespace dunnock {

/// One graph, compiled. Inputs have the graph's own types and shapes.
class Program {
 public:
  virtual ~Program() = default;

  /// The outputs, computed just as they are for users.
  virtual std::vector<Tensor> run(std::span<const Tensor> inputs) const = 0;
  /// By ValueId, every result that the run writes whole. The others stay empty, and are checked
  /// through the first result after them that is not.
  virtual std::vector<Tensor> trace(std::span<const Tensor> inputs) const = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// "avx2" or "cortex-m7".
  virtual std::string name() const = 0;
  virtual std::unique_ptr<Program> compile(const Graph& graph) const = 0;

  /// If not, only the whole graph is compiled, and then the operators of the first fused group that
  /// differs, one by one.
  virtual bool compiles_quickly() const { return true; }
  /// The codes that its kernels make of these sums, or nothing if it cannot be asked that.
  virtual std::optional<std::vector<int8_t>> requantize(const Requantization& /*channel*/,
                                                        std::span<const int64_t> /*sums*/) const {
    return std::nullopt;
  }
};

using Backends = std::vector<std::unique_ptr<const Backend>>;

/// The host engine, once for each instruction set of this machine.
Backends host_backends(int threads = 1);

/// The back ends run `optimized`, and their outputs must be the reference's for `loaded`.
VerifyReport verify_backends(const Graph& loaded, const Graph& optimized, const Backends& backends,
                             const VerifyOptions& options);

}  // namespace dunnock
