#pragma once

#include <cstddef>
#include <vector>

namespace dunnock {

/// Sets of the numbers below a count. Each set goes by one of its members, its leader.
class DisjointSets {
 public:
  explicit DisjointSets(size_t count) { grow_to(count); }

  /// Each new number is a set by itself.
  void grow_to(size_t count) {
    while (parents_.size() < count) parents_.push_back(static_cast<int>(parents_.size()));
  }

  int leader(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  /// The leader of `host` leads both sets.
  void join(int guest, int host) { parents_[leader(guest)] = leader(host); }

 private:
  std::vector<int> parents_;
};

}  // namespace dunnock
