#pragma once

#include <cstdint>
#include <iterator>
#include <utility>

namespace dunnock {

/// SplitMix64. The standard distributions differ between libraries; here a seed gives the same
/// numbers on every machine.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }

  /// Both ends included.
  int64_t integer(int64_t lowest, int64_t highest) {
    return lowest + static_cast<int64_t>(next() % static_cast<uint64_t>(highest - lowest + 1));
  }

  double real(double min, double max) {
    return min + (max - min) * (static_cast<double>(next() >> 11) * 0x1p-53);
  }

  bool chance(double probability) { return real(0, 1) < probability; }

  template <typename Range>
  void shuffle(Range& items) {
    for (int64_t i = std::ssize(items) - 1; i > 0; --i) std::swap(items[i], items[integer(0, i)]);
  }

 private:
  uint64_t state_;
};

}  // namespace dunnock
