#include "schedule/packing.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "core/shape.h"

namespace dunnock {
namespace {

/// Choices taken back before a size is given up.
constexpr int kMostRetreats = 200;

/// Offsets strictly between these are ruled out.
struct Blocked {
  int64_t above;
  int64_t below;
};

/// Where `claim` may not lie if `other` lies at 0.
std::optional<Blocked> blocked_by(const Claim& claim, const Claim& other) {
  std::optional<Blocked> blocked;
  auto mine = claim.spans.begin();
  auto theirs = other.spans.begin();
  while (mine != claim.spans.end() && theirs != other.spans.end()) {
    if (mine->first_step < theirs->end_step && theirs->first_step < mine->end_step) {
      const Blocked now{theirs->first - mine->end, theirs->end - mine->first};
      if (!blocked) blocked = now;
      blocked = {std::min(blocked->above, now.above), std::max(blocked->below, now.below)};
    }
    ++(mine->end_step < theirs->end_step ? mine : theirs);
  }
  return blocked;
}

class Packer {
 public:
  Packer(std::span<const Claim> claims, int64_t alignment)
      : claims_(claims), alignment_(alignment), conflicts_(claims.size()) {
    const auto first_step = [&](size_t i) { return claims[i].spans.front().first_step; };
    std::vector<size_t> by_time(claims.size());
    std::iota(by_time.begin(), by_time.end(), 0);
    std::erase_if(by_time, [&](size_t i) { return claims[i].bytes == 0; });
    std::ranges::sort(by_time, {}, first_step);
    for (auto a = by_time.begin(); a != by_time.end(); ++a) {
      const int64_t end_step = claims[*a].spans.back().end_step;
      for (auto b = a + 1; b != by_time.end() && first_step(*b) < end_step; ++b) {
        const auto [earlier, later] = std::minmax(*a, *b);
        if (const std::optional<Blocked> blocked = blocked_by(claims[later], claims[earlier])) {
          conflicts_[later].emplace_back(earlier, *blocked);
        }
      }
    }
  }

  std::optional<Arena> pack_into(int64_t bytes) {
    Arena arena{std::vector<int64_t>(claims_.size()), bytes};
    std::vector<bool> is_at_other_end(claims_.size());
    int retreats = 0;
    for (size_t claim = 0; claim < claims_.size();) {
      if (place(claim, claims_[claim].prefers_high != is_at_other_end[claim], arena)) {
        ++claim;
        continue;
      }
      // Back to the latest claim that has a choice left. This one has no room from either end.
      do {
        is_at_other_end[claim] = false;
        if (claim-- == 0 || ++retreats > kMostRetreats) return std::nullopt;
      } while (is_at_other_end[claim] || claims_[claim].bytes == 0);
      is_at_other_end[claim] = true;
    }
    return arena;
  }

 private:
  bool place(size_t claim, bool is_high, Arena& arena) {
    // The high end is the low end of the arena seen in a mirror.
    const int64_t room = arena.bytes - round_up(claims_[claim].bytes, alignment_);
    const auto seen = [&](int64_t offset) { return is_high ? room - offset : offset; };
    taken_.clear();
    for (const auto& [other, blocked] : conflicts_[claim]) {
      const int64_t a = seen(arena.offsets[other] + blocked.above);
      const int64_t b = seen(arena.offsets[other] + blocked.below);
      taken_.push_back({std::min(a, b), std::max(a, b)});
    }
    std::ranges::sort(taken_, {}, &Blocked::above);
    int64_t offset = 0;
    for (const auto& [above, below] : taken_) {
      if (above < offset && offset < below) offset = round_up(below, alignment_);
    }
    arena.offsets[claim] = seen(offset);
    return offset <= room;
  }

  std::span<const Claim> claims_;
  int64_t alignment_;
  /// With the claims that come earlier in order.
  std::vector<std::vector<std::pair<size_t, Blocked>>> conflicts_;
  std::vector<Blocked> taken_;
};

}  // namespace

std::vector<int64_t> live_bytes(std::span<const Claim> claims) {
  int64_t steps = 0;
  for (const Claim& claim : claims) steps = std::max(steps, claim.spans.back().end_step);
  std::vector<int64_t> bytes(steps + 1);
  for (const Claim& claim : claims) {
    for (const LiveSpan& span : claim.spans) {
      bytes[span.first_step] += span.end - span.first;
      bytes[span.end_step] -= span.end - span.first;
    }
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return bytes;
}

Peak peak_of(std::span<const Claim> claims) {
  const std::vector<int64_t> bytes = live_bytes(claims);
  const auto peak = std::ranges::max_element(bytes);
  return {*peak, peak - bytes.begin()};
}

Arena pack_claims(std::span<const Claim> claims, int64_t alignment) {
  std::vector<Lifetime> wholes;
  for (const Claim& claim : claims) {
    wholes.push_back({round_up(claim.bytes, alignment),
                      static_cast<int>(claim.spans.front().first_step),
                      static_cast<int>(claim.spans.back().end_step - 1)});
  }
  if (is_crowded(wholes)) return plan_arena(wholes, alignment);

  Packer packer(claims, alignment);
  int64_t too_few = round_up(peak_of(claims).bytes, alignment) - alignment;
  std::optional<Arena> arena;
  for (int64_t more = alignment; !(arena = packer.pack_into(too_few + more)); more *= 2) {
    too_few += more;
  }
  while (arena->bytes - too_few > alignment) {
    const int64_t bytes = round_up((too_few + arena->bytes) / 2, alignment);
    if (std::optional<Arena> smaller = packer.pack_into(bytes)) {
      arena = std::move(smaller);
    } else {
      too_few = bytes;
    }
  }
  return *arena;
}

}  // namespace dunnock
