#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace dunnock::data {

/// A long list of labels, of which few differ.
class Labels {
 public:
  Labels() = default;
  explicit Labels(std::string_view only) { add(only); }

  void add(std::string_view label) {
    auto found = known_.find(label);
    if (found == known_.end()) {
      found = known_.emplace(label, static_cast<int>(names_.size())).first;
      names_.emplace_back(label);
    }
    indices_.push_back(found->second);
  }

  int64_t size() const { return std::ssize(indices_); }
  bool empty() const { return indices_.empty(); }
  const std::string& operator[](int64_t at) const { return names_[indices_[at]]; }

 private:
  std::map<std::string, int, std::less<>> known_;
  std::vector<std::string> names_;
  std::vector<int> indices_;
};

}  // namespace dunnock::data
