#include "data/classes.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <optional>

#include "core/error.h"
#include "core/text.h"
#include "data/unicode.h"

namespace dunnock::data {
namespace {

std::string folded(std::string_view name) {
  std::string text = caseless(name);
  std::ranges::replace_if(
      text, [](char letter) { return letter == '_' || letter == '-'; }, ' ');
  return text;
}

/// "down" for the folder "00_down".
std::string without_rank(const std::string& name) {
  const size_t end = name.find_first_not_of("0123456789");
  const bool has_rank = end > 0 && end != name.npos && (name[end] == ' ' || name[end] == '.');
  return has_rank ? name.substr(end + 1) : name;
}

/// Finds outputs by name, from the strictest reading of a name to the loosest.
class OutputNames {
 public:
  explicit OutputNames(const std::vector<std::string>& names) {
    for (int output = 0; output < std::ssize(names); ++output) {
      const std::string whole = folded(names[output]);
      readings_[0].emplace(names[output], output);
      readings_[1].emplace(whole, output);
      readings_[2].emplace(without_rank(whole), output);
      // Files of labels often have a code and a name on each line: "n01440764 tench".
      const size_t space = caseless(names[output]).find(' ');
      const bool has_code = space != whole.npos && whole.find_first_of("0123456789") < space;
      if (!has_code) continue;
      readings_[3].emplace(whole.substr(0, space), output);
      readings_[3].emplace(whole.substr(space + 1), output);
    }
  }

  std::optional<int> find(const std::string& name) const {
    for (const std::multimap<std::string, int>& reading : readings_) {
      for (const std::string& key : {name, folded(name), without_rank(folded(name))}) {
        if (reading.count(key) > 1) refuse("several of the model's classes are called '{}'", name);
        if (reading.contains(key)) return reading.find(key)->second;
      }
    }
    return std::nullopt;
  }

 private:
  std::array<std::multimap<std::string, int>, 4> readings_;
};

std::optional<std::vector<int>> as_indices(const std::vector<std::string>& classes, int64_t count) {
  std::vector<int> indices;
  for (const std::string& name : classes) {
    const int64_t index = parse_integer(name).value_or(-1);
    if (index < 0 || index >= count) return std::nullopt;
    indices.push_back(static_cast<int>(index));
  }
  return indices;
}

std::vector<int> outputs_by_name(const std::vector<std::string>& classes,
                                 const std::vector<std::string>& names) {
  const OutputNames finder(names);
  std::vector<int> outputs;
  std::vector<std::string> unknown;
  for (const std::string& name : classes) {
    const std::optional<int> output = finder.find(name);
    outputs.push_back(output.value_or(0));
    if (!output) unknown.push_back(name);
  }
  if (unknown.empty()) return outputs;
  const auto indices = as_indices(classes, std::ssize(names));
  if (indices && unknown.size() == classes.size()) return *indices;
  refuse(
      "the data has classes that the model lacks: {}. The model's are {}. Rename them, or give "
      "--classes with the data's names in the order of the outputs",
      listed(unknown), listed(names));
}

}  // namespace

std::vector<std::string> sorted_classes(const std::map<std::string, int64_t>& counts) {
  std::map<std::string, std::string> spellings;
  for (const auto& [label, count] : counts) {
    std::string& spelling = spellings.try_emplace(caseless(label), label).first->second;
    if (count >= counts.at(spelling)) spelling = label;
  }
  std::vector<std::string> classes;
  classes.reserve(spellings.size());
  for (const auto& [key, spelling] : spellings) classes.push_back(composed(spelling));
  std::ranges::sort(classes);
  if (std::ranges::all_of(classes, [](auto& name) { return parse_integer(name).has_value(); })) {
    std::ranges::stable_sort(classes, {}, parse_integer);
  }
  return classes;
}

std::vector<int> outputs_of_classes(const std::vector<std::string>& classes,
                                    const std::vector<std::string>& names, int64_t output_count) {
  if (!names.empty() && std::ssize(names) != output_count) {
    refuse("{} named, but the model scores {}",
           counted(std::ssize(names), "class is", "classes are"), output_count);
  }
  if (!names.empty()) return outputs_by_name(classes, names);
  if (auto indices = as_indices(classes, output_count)) return *indices;
  if (std::ssize(classes) != output_count) {
    refuse(
        "the data has {} ({}), but the model scores {}. Give --classes with a name for each "
        "output, in order{}",
        counted(std::ssize(classes), "class", "classes"), listed(classes, 5), output_count,
        std::ssize(classes) + 1 == output_count ? "; the first may be a background class" : "");
  }
  std::vector<int> outputs(output_count);
  std::iota(outputs.begin(), outputs.end(), 0);
  return outputs;
}

}  // namespace dunnock::data
