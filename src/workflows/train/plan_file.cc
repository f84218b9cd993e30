#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/files.h"
#include "data/unicode.h"
#include "dunnock/plan.h"

namespace dunnock {
namespace {

using PlanJson = nlohmann::ordered_json;

constexpr size_t kMostPlanBytes = 1 << 20;
constexpr int kMostPlanDepth = 8;
constexpr int kMostPlanEntries = 10'000;

/// The library copies nested values by recursion, and finds a key by a search of all the others.
PlanJson parse_within_limits(std::string_view text) {
  if (text.size() > kMostPlanBytes)
    refuse("has {} bytes, but a plan has at most 1 MiB", text.size());
  int entries = 0;
  const auto watch = [&](int depth, PlanJson::parse_event_t event, const PlanJson&) {
    if (depth > kMostPlanDepth) refuse("nests past the limit of {} levels", kMostPlanDepth);
    if (event != PlanJson::parse_event_t::key && ++entries > kMostPlanEntries)
      refuse("is past the limit of {} entries", kMostPlanEntries);
    return true;
  };
  try {
    return PlanJson::parse(text, watch, true, /*ignore_comments=*/true);
  } catch (const PlanJson::exception& error) {
    const std::string_view message = error.what();
    refuse("is not JSON: {}", message.substr(message.find("] ") + 2));
  }
}

TrainingPlan parse_plan(std::string_view text) {
  const PlanJson json = parse_within_limits(text);
  if (!json.is_object()) refuse(R"(a plan is a JSON object with "biases_from" and "weights")");

  TrainingPlan plan;
  for (const auto& [key, value] : json.items()) {
    if (key != "biases_from" && key != "weights")
      refuse(R"(has the key "{}", but a plan has only "biases_from" and "weights")", key);
    if (value.is_null()) continue;
    if (key == "biases_from") {
      if (!value.is_string()) refuse(R"("biases_from" has to be the name of a layer)");
      plan.biases_from = value;
      continue;
    }
    if (!value.is_object()) refuse(R"("weights" has to be an object such as {{"conv7": 0.5}})");
    for (const auto& [layer, share] : value.items()) {
      if (!share.is_number()) refuse("the share of '{}' has to be a number such as 0.5", layer);
      plan.weights.emplace_back(layer, share);
    }
  }
  return plan;
}

}  // namespace

TrainingPlan TrainingPlan::load(const std::filesystem::path& path) {
  const std::string text = read_file(path);
  return within(path.string(), [&] { return parse_plan(data::utf8_text({text}).bytes); });
}

TrainingPlan TrainingPlan::from_json(const std::string& text) { return parse_plan(text); }

void TrainingPlan::save(const std::filesystem::path& path) const { write_file(path, to_json()); }

std::string TrainingPlan::to_json() const {
  PlanJson json;
  if (!biases_from.empty()) json["biases_from"] = biases_from;
  json["weights"] = PlanJson::object();
  for (const auto& [layer, share] : weights) json["weights"][layer] = share;
  return json.dump(2, ' ', false, PlanJson::error_handler_t::replace) + "\n";
}

}  // namespace dunnock
