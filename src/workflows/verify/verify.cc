#include "dunnock/verify.h"

#include <algorithm>
#include <set>

#include "graph/reference.h"
#include "workflows/firmware/device_backend.h"
#include "workflows/model_state.h"
#include "workflows/verify/backend.h"
#include "workflows/verify/inputs.h"
#include "workflows/verify/proofs.h"
#include "workflows/verify/real_results.h"
#include "workflows/verify/whole_model.h"

namespace dunnock {
namespace {

/// Inputs for a graph, and all that the reference makes of them.
struct Trial {
  std::string name;
  std::vector<Tensor> inputs;
  std::vector<Tensor> reference;
};

class Verifier {
 public:
  Verifier(const Graph& loaded, const Graph& optimized, const Backends& backends)
      : loaded_(loaded), graph_(optimized), backends_(backends), findings_(loaded, optimized) {
    for (const auto& backend : backends) plans_.push_back(backend->compile(optimized));
  }

  void check_sample(std::string name, const std::vector<Tensor>& inputs) {
    const Trial sample{std::move(name), inputs, trace_reference(graph_, inputs)};
    for (int node = 0; node < std::ssize(graph_.nodes); ++node) {
      for (const auto& backend : backends_) {
        if (backend->compiles_quickly()) check_alone(*backend, node, sample);
      }
      check_real_result(node, sample);
    }
    WholeModel whole(loaded_, graph_, inputs);
    for (size_t i = 0; i < backends_.size(); ++i) {
      check_plan(*backends_[i], *plans_[i], sample, whole);
    }
  }

  /// What no sample is likely to reach. It follows the samples, which show what the plans fuse.
  void check_rare_inputs(int node, Random& random) {
    check_every_input(graph_, node, backends_, findings_);
    check_sum_boundaries(graph_, node, backends_, findings_);
    check_across_codes({node}, random);
    for (const std::vector<int>& group : fused_groups_[node]) check_across_codes(group, random);
  }

  const VerifyReport& report() const { return findings_.report(); }

 private:
  void check_plan(const Backend& backend, const Program& plan, const Trial& sample,
                  WholeModel& whole) {
    const std::string name = backend.name();
    const Replay run(graph_, sample.reference, plan.trace(sample.inputs));
    std::vector<int> suspects;
    for (const Replay::Step& step : run.steps()) {
      findings_.add_fusion(step.nodes);
      if (step.nodes.size() > 1) fused_groups_[step.nodes.back()].insert(step.nodes);
      if (findings_.add({Check::kInPlan, step.nodes, name, sample.name, step.expected, step.actual},
                        step.difference) != nullptr) {
        suspects = step.nodes;
      }
    }
    if (!backend.compiles_quickly() && suspects.size() > 1) {
      for (const int node : suspects) check_alone(backend, node, sample);
    }

    whole.follow(run);
    const std::vector<Tensor> outputs = plan.run(sample.inputs);
    for (size_t i = 0; i < loaded_.outputs.size(); ++i) {
      const Comparison comparison{Check::kWholeModel, {},        name, sample.name,
                                  whole.expected(i),  outputs[i]};
      if (Mismatch* mismatch = findings_.add(comparison, whole.judge(i, outputs[i]))) {
        mismatch->name = loaded_[loaded_.outputs[i]].name;
      }
    }
  }

  void check_alone(const Backend& backend, int node, const Trial& sample) {
    const Graph part = extract(graph_, {&node, 1});
    Trial trial{sample.name, inputs_of(graph_, node, sample.reference),
                std::vector<Tensor>(part.values.size())};
    for (size_t i = 0; i < part.inputs.size(); ++i)
      trial.reference[part.inputs[i]] = trial.inputs[i];
    trial.reference[part.outputs[0]] = sample.reference[graph_.nodes[node].output];
    check_part(backend, {&node, 1}, part, trial);
  }

  /// A model's own activations seldom reach the ends of their range, where kernels overflow.
  void check_across_codes(const std::vector<int>& nodes, Random& random) {
    const auto is_float_node = [&](int node) {
      return computes_in_float(graph_, graph_.nodes[node]);
    };
    const auto is_quick = [](const auto& backend) { return backend->compiles_quickly(); };
    if (std::any_of(nodes.begin(), nodes.end(), is_float_node) ||
        std::none_of(backends_.begin(), backends_.end(), is_quick)) {
      return;
    }
    const Graph part = extract(graph_, nodes);
    for (const Pattern pattern : {Pattern::kNoise, Pattern::kEnds}) {
      Trial trial{pattern == Pattern::kNoise ? "random codes" : "the lowest and highest codes",
                  generate_inputs(part, pattern, random)};
      trial.reference = trace_reference(part, trial.inputs);
      for (const auto& backend : backends_) {
        if (is_quick(backend)) check_part(*backend, nodes, part, trial);
      }
    }
  }

  /// `part` is the extract of `nodes`.
  void check_part(const Backend& backend, std::span<const int> nodes, const Graph& part,
                  const Trial& trial) {
    std::vector<Tensor> traced(part.values.size());
    traced[part.outputs[0]] = std::move(backend.compile(part)->run(trial.inputs)[0]);
    const Replay run(part, trial.reference, std::move(traced));
    for (const Replay::Step& step : run.steps()) {
      findings_.add({Check::kAlone, nodes, backend.name(), trial.name, step.expected, step.actual},
                    step.difference);
    }
  }

  void check_real_result(int node, const Trial& sample) {
    if (report().operators[node].guarantee != Guarantee::kAlgorithm) return;
    const ValueId output = graph_.nodes[node].output;
    if (!graph_[output].is_quantized()) return;
    const Tensor real =
        quantized(real_result(graph_, node, sample.reference), graph_[output].encoding);
    const Tensor& codes = sample.reference[output];
    findings_.add(
        {Check::kRealResult, {&node, 1}, "the integer algorithm", sample.name, real, codes},
        compare_within(real, codes, 1));
  }

  const Graph& loaded_;
  const Graph& graph_;
  const Backends& backends_;
  std::vector<std::unique_ptr<Program>> plans_;
  Findings findings_;
  /// By their last node.
  std::map<int, std::set<std::vector<int>>> fused_groups_;
};

}  // namespace

VerifyReport verify_backends(const Graph& loaded, const Graph& optimized, const Backends& backends,
                             const VerifyOptions& options) {
  const auto tell = [&](std::string_view stage, int64_t done, int64_t total) {
    if (options.progress) options.progress(stage, done, total);
  };
  const VerifySamples samples(loaded, options);
  Verifier verifier(loaded, optimized, backends);
  for (int64_t i = 0; i < samples.size(); ++i) {
    verifier.check_sample(samples.name(i), samples.read(i));
    tell("checking samples", i + 1, samples.size());
  }
  Random random(options.seed);
  for (int node = 0; node < std::ssize(optimized.nodes); ++node) {
    verifier.check_rare_inputs(node, random);
    tell("checking rare inputs", node + 1, std::ssize(optimized.nodes));
  }

  VerifyReport report = verifier.report();
  for (const auto& backend : backends) report.backends.push_back(backend->name());
  report.samples = samples.size();
  report.seed = options.seed;
  return report;
}

VerifyReport verify(const Model& model, const VerifyOptions& options) {
  const ModelState& state = model.state().stepper();
  Backends backends;
  if (options.target) {
    backends.push_back(device_backend(state.optimized(), *options.target));
  } else {
    backends = host_backends(state.options().threads);
  }
  return verify_backends(state.graph(), state.optimized(), backends, options);
}

}  // namespace dunnock
