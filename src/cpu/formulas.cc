#include "cpu/formulas.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace dunnock::cpu {
namespace {

constexpr int32_t kByteOfCodeZero = 128;

/// The multiplier, kept where neither it nor its reciprocal makes a NaN in binary32. Any steeper
/// one also crosses all codes in one step of the sum.
double slope_of(const Requantization& channel) { return std::min(channel.multiplier(), 0x1p40); }

/// Holds a formula against one channel's staircase, using the kernels' own instructions.
class Prover {
 public:
  Prover(const Kernels& kernels, const Requantization& channel)
      : kernels_(kernels), channel_(channel), stairs_(channel.staircase()) {
    for (size_t i = 0; i < stairs_.rises.size(); ++i)
      rises_[i] = static_cast<int32_t>(stairs_.rises[i] - channel.least_sum);
  }

  const Staircase& stairs() const { return stairs_; }
  int32_t first_byte() const { return stairs_.first_code + kByteOfCodeZero; }

  /// Sums are counted from least_sum here, so that they fit int32. So is the formula's bias.
  int64_t rise(size_t i) const { return rises_[i]; }
  int64_t span() const { return channel_.greatest_sum - channel_.least_sum; }

  bool can_add(double bias) const {
    return bias >= INT32_MIN && bias + static_cast<double>(span()) <= INT32_MAX;
  }

  double least_offset(double slope, int32_t bias) const {
    // Several running maxima, so that the compiler can keep them in vectors.
    constexpr int kWays = 8;
    std::array<double, kWays> least;
    least.fill(-HUGE_VAL);
    const auto count = static_cast<int>(stairs_.rises.size());
    const auto reach = [&, first = first_byte() + 1](int i, double& offset) {
      const double needed = (first + i) - (rises_[i] + bias) * slope;
      offset = needed > offset ? needed : offset;
    };
    int done = 0;
    for (; done + kWays <= count; done += kWays) {
      for (int way = 0; way < kWays; ++way) reach(done + way, least[way]);
    }
    for (; done < count; ++done) reach(done, least[0]);
    return *std::max_element(least.begin(), least.end());
  }

  bool proves(Formula::Kind kind, const Formula& formula) const {
    const std::array<int32_t, kMaxLanes> ends = {0, static_cast<int32_t>(span())};
    std::array<int32_t, kMaxLanes> bytes;
    kernels_.apply_formula(kind, formula, ends.data(), bytes.data());
    const auto count = static_cast<int32_t>(stairs_.rises.size());
    return clamped(bytes[0]) == first_byte() && clamped(bytes[1]) == first_byte() + count &&
           kernels_.rises_at(kind, formula, rises_.data(), count, first_byte());
  }

 private:
  int32_t clamped(int32_t byte) const {
    return std::clamp(byte, channel_.codes.lowest + kByteOfCodeZero,
                      channel_.codes.highest + kByteOfCodeZero);
  }

  const Kernels& kernels_;
  const Requantization& channel_;
  Staircase stairs_;
  std::array<int32_t, 256> rises_{};
};

Formula split_multiplier(double multiplier, double bias, double offset) {
  auto high = static_cast<float>(multiplier);
  // A negative low part could make the formula fall as the sum rises.
  if (high > multiplier) high = std::nextafter(high, 0.0F);
  return {static_cast<int32_t>(bias), high, static_cast<float>(multiplier - high),
          static_cast<float>(offset)};
}

/// Many lines have one staircase, and nearly always one of them has a binary32 slope. For a slope,
/// the least offset that reaches every rise is the only one worth trying.
std::optional<Formula> fit_one_multiply(const Prover& prover, double multiplier, int32_t bias) {
  const auto nearest = static_cast<float>(multiplier);
  for (const float slope :
       {nearest, std::nextafter(nearest, nearest < multiplier ? INFINITY : 0)}) {
    const double offset = prover.least_offset(slope, bias);
    Formula formula{.bias = bias, .high = slope, .offset = static_cast<float>(offset)};
    if (formula.offset < offset) formula.offset = std::nextafter(formula.offset, INFINITY);
    if (prover.proves(Formula::kMultiply, formula)) return formula;
  }
  return std::nullopt;
}

std::optional<Formula> fit_multiply(const Prover& prover, const Requantization& channel) {
  const size_t rises = prover.stairs().rises.size();
  if (rises == 0) return Formula{.offset = static_cast<float>(prover.first_byte())};

  // The zero point and the rounding half go into the integer bias. The offset that is left is below
  // one step of the sum, so binary32 holds it finely enough.
  const double multiplier = slope_of(channel);
  const double lift = (channel.zero_point + kByteOfCodeZero + 0.5) / multiplier;
  const double bias = static_cast<double>(channel.least_sum + channel.bias) + std::floor(lift);
  if (prover.can_add(bias)) {
    if (const auto formula = fit_one_multiply(prover, multiplier, static_cast<int32_t>(bias)))
      return formula;
    const Formula formula =
        split_multiplier(multiplier, bias, (lift - std::floor(lift)) * multiplier);
    if (prover.proves(Formula::kMultiply, formula)) return formula;
  }

  // With a tiny multiplier, those sums are too large for binary32. But there are few rises then,
  // and a line through one of them usually meets the others.
  constexpr size_t kMostAnchors = 32;
  for (size_t i = 0; i < std::min(rises, kMostAnchors); ++i) {
    Formula formula = split_multiplier(multiplier, -static_cast<double>(prover.rise(i)),
                                       prover.first_byte() + static_cast<double>(i + 1));
    formula.low = 0;
    for (int nudge = 0; nudge < 2; ++nudge, formula.high = std::nextafter(formula.high, INFINITY)) {
      if (prover.proves(Formula::kMultiply, formula)) return formula;
    }
  }
  return std::nullopt;
}

std::optional<Formula> fit_divide(const Prover& prover, const Requantization& channel) {
  if (prover.stairs().rises.empty())
    return Formula{.high = INFINITY, .offset = static_cast<float>(prover.first_byte())};
  const auto bias = static_cast<double>(channel.least_sum + channel.bias);
  if (!prover.can_add(bias)) return std::nullopt;
  const Formula formula{.bias = static_cast<int32_t>(bias),
                        .high = static_cast<float>(1 / slope_of(channel)),
                        .offset = static_cast<float>(channel.zero_point + kByteOfCodeZero)};
  return prover.proves(Formula::kDivide, formula) ? std::optional(formula) : std::nullopt;
}

/// A formula that is nearly right, and the table that mends it.
Formula fit_with_correction(const Prover& prover, const Requantization& channel,
                            Correction& correction) {
  const int32_t first = prover.first_byte();
  const auto last = first + static_cast<int32_t>(prover.stairs().rises.size());
  for (int byte = 0; byte <= 256; ++byte) {
    correction.least[byte] = byte <= first ? INT64_MIN
                             : byte > last ? INT64_MAX
                                           : prover.rise(byte - first - 1) - prover.rise(0);
  }
  return split_multiplier(slope_of(channel), -static_cast<double>(prover.rise(0)), first + 1);
}

bool are_all_found(const std::vector<std::optional<Formula>>& formulas) {
  return std::all_of(formulas.begin(), formulas.end(),
                     [](const auto& formula) { return formula.has_value(); });
}

}  // namespace

bool fits_int32(const Requantization& channel) {
  return channel.greatest_sum - channel.least_sum <= INT32_MAX;
}

Epilogue byte_epilogue(const Kernels& kernels, std::span<const ByteChannel> channels,
                       ConstantPool& pool) {
  std::vector<Prover> provers;
  provers.reserve(channels.size());
  for (const ByteChannel& channel : channels) provers.emplace_back(kernels, channel.requantization);
  const auto fit_all = [&](auto fit) {
    std::vector<std::optional<Formula>> formulas(channels.size());
    for (size_t i = 0; i < channels.size(); ++i)
      formulas[i] = fit(provers[i], channels[i].requantization);
    return formulas;
  };

  Formula::Kind kind = Formula::kMultiply;
  std::vector<std::optional<Formula>> formulas = fit_all(fit_multiply);
  if (!are_all_found(formulas)) {
    if (auto divisions = fit_all(fit_divide); are_all_found(divisions)) {
      kind = Formula::kDivide;
      formulas = std::move(divisions);
    }
  }

  const int lanes = kernels.lanes;
  const std::span<uint32_t> vectors = pool.allocate<uint32_t>(4 * lanes);
  std::vector<Correction> corrections;
  bool has_low_part = false;
  for (int lane = 0; lane < lanes; ++lane) {
    const size_t i = lane % channels.size();
    const Requantization& channel = channels[i].requantization;
    const Formula formula =
        formulas[i]
            ? *formulas[i]
            : fit_with_correction(provers[i], channel, corrections.emplace_back(Correction{lane}));
    has_low_part |= formula.low != 0;
    vectors[lane] = static_cast<uint32_t>(formula.bias - channel.least_sum - channels[i].excess);
    vectors[lanes + lane] = std::bit_cast<uint32_t>(formula.high);
    vectors[2 * lanes + lane] = std::bit_cast<uint32_t>(formula.low);
    vectors[3 * lanes + lane] = std::bit_cast<uint32_t>(formula.offset);
  }
  const CodeRange codes = channels[0].requantization.codes;
  return {.vectors = std::as_bytes(vectors).data(),
          .min = static_cast<float>(codes.lowest + kByteOfCodeZero),
          .max = static_cast<float>(codes.highest + kByteOfCodeZero),
          .kind = kind,
          .correction_count = static_cast<int32_t>(corrections.size()),
          .corrections = pool.keep(corrections),
          .is_usual = kind == Formula::kMultiply && !has_low_part && corrections.empty() &&
                      codes == CodeRange{INT8_MIN, INT8_MAX}};
}

Epilogue float_epilogue(const Kernels& kernels, std::span<const float> biases, Clamp clamp,
                        ConstantPool& pool) {
  const std::span<float> vector = pool.allocate<float>(kernels.lanes);
  for (size_t lane = 0; lane < vector.size(); ++lane) vector[lane] = biases[lane % biases.size()];
  return {.vectors = std::as_bytes(vector).data(),
          .min = clamp.min,
          .max = clamp.max,
          .is_usual = true};
}

Quantizing fit_quantizing(const Kernels& kernels, const Encoding& encoding) {
  const Quantizing dividing{encoding.scale(), byte_of(encoding.zero_point(), encoding)};
  // Both parts are positive, so the formula is monotone and takes infinity to infinity.
  const double reciprocal = 1 / double{dividing.scale};
  Quantizing multiplying = dividing;
  multiplying.high = std::nextafter(static_cast<float>(reciprocal), 0.0F);
  multiplying.low = static_cast<float>(reciprocal - multiplying.high);
  if (!std::isnormal(multiplying.high) || !std::isnormal(multiplying.low)) return dividing;

  // A division rises within two floats of where the real quotient is a half.
  constexpr int kReach = 3;
  std::vector<float> probes;
  for (int byte = 0; byte < 255; ++byte) {
    const auto bits =
        std::bit_cast<uint32_t>(static_cast<float>((byte - dividing.zero + 0.5) * dividing.scale));
    for (int step = -kReach; step <= kReach; ++step)
      probes.push_back(std::bit_cast<float>(bits + step));
  }
  const auto bytes_by = [&](const Quantizing& form) {
    std::vector<uint8_t> bytes(probes.size());
    kernels.quantize(probes.data(), bytes.data(), std::ssize(probes), form);
    return bytes;
  };
  const std::vector<uint8_t> expected = bytes_by(dividing);
  for (size_t first = 0; first < expected.size(); first += 2 * kReach + 1) {
    if (std::abs(expected[first] - expected[first + 2 * kReach]) != 1) return dividing;
  }
  return bytes_by(multiplying) == expected ? multiplying : dividing;
}

std::optional<WeightedSum> fit_weighted_sum(const Graph& graph, const Node& node,
                                            std::span<const int8_t> results) {
  const Encoding& output = graph[node.output].encoding;
  const double sign = node.as<Binary>()->function == Binary::kSub ? -1 : 1;
  const double a_factor = graph[node.inputs[0]].encoding.scale() / double{output.scale()};
  const double b_factor = sign * graph[node.inputs[1]].encoding.scale() / output.scale();
  // As many fraction bits as keep every result within int32, and its distance from any byte.
  const double centre = zero_byte(graph[node.output]) -
                        a_factor * zero_byte(graph[node.inputs[0]]) -
                        b_factor * zero_byte(graph[node.inputs[1]]);
  const double reach =
      258 + std::max({std::abs(centre + 255 * (a_factor + std::max(b_factor, 0.0))),
                      std::abs(centre + 255 * std::min(b_factor, 0.0))});
  const int shift = 30 - std::ilogb(reach);
  if (shift < 8) return std::nullopt;

  const CodeRange codes = output.codes(node.clamp);
  WeightedSum sum{.shift = shift,
                  .lowest = static_cast<uint8_t>(codes.lowest + kByteOfCodeZero),
                  .highest = static_cast<uint8_t>(codes.highest + kByteOfCodeZero)};
  for (const int a_nudge : {0, 1, -1}) {
    for (const int b_nudge : {0, 1, -1}) {
      sum.a_factor = static_cast<int32_t>(std::lround(std::ldexp(a_factor, shift))) + a_nudge;
      sum.b_factor = static_cast<int32_t>(std::lround(std::ldexp(b_factor, shift))) + b_nudge;
      // Each pair bounds the offset from below, from above, or both.
      const int64_t ideal = std::llround(std::ldexp(centre + 0.5, shift));
      int64_t least = ideal - (int64_t{1} << (shift - 1));
      int64_t greatest = ideal + (int64_t{1} << (shift - 1));
      for (int64_t a = 0; a < 256 && least <= greatest; ++a) {
        // Counted from the ideal offset, in 32 bits and without branches, so that it vectorizes.
        auto sloped = static_cast<uint32_t>(a * sum.a_factor + ideal);
        int32_t row_least = INT32_MIN;
        int32_t row_greatest = INT32_MAX;
        for (const int8_t code : results.subspan(a * 256, 256)) {
          const auto start = static_cast<int32_t>(
              (static_cast<uint32_t>(code + kByteOfCodeZero) << shift) - sloped);
          const int32_t is_floored = code > codes.lowest ? 0 : -1;
          const int32_t is_capped = code < codes.highest ? 0 : -1;
          row_least = std::max(row_least, (start & ~is_floored) | (INT32_MIN & is_floored));
          row_greatest = std::min(row_greatest, (start & ~is_capped) | (INT32_MAX & is_capped));
          sloped += sum.b_factor;
        }
        least = std::max(least, ideal + row_least);
        greatest = std::min(greatest, ideal + row_greatest + (int64_t{1} << shift) - 1);
      }
      sum.offset = static_cast<int32_t>(least);
      if (least <= greatest) return sum;
    }
  }
  return std::nullopt;
}

std::vector<int8_t> requantize(Isa isa, const Requantization& channel,
                               std::span<const int64_t> sums) {
  std::vector<int8_t> codes(sums.size());
  if (!fits_int32(channel)) {
    // Such a layer runs in the reference.
    std::transform(sums.begin(), sums.end(), codes.begin(),
                   [&](int64_t sum) { return channel.code(sum); });
    return codes;
  }
  const Kernels& kernels = kernels_for(isa);
  ConstantPool pool;
  const ByteChannel lane{channel};
  const Epilogue epilogue = byte_epilogue(kernels, {&lane, 1}, pool);
  std::vector<int32_t> words(sums.begin(), sums.end());
  words.resize(round_up(sums.size(), kernels.lanes));
  std::vector<std::byte> bytes(words.size());
  kernels.finish(epilogue, words.data(), bytes.data(),
                 static_cast<int>(words.size() / kernels.lanes));
  for (size_t i = 0; i < sums.size(); ++i)
    codes[i] = static_cast<int8_t>(bytes[i] ^ std::byte{128});
  return codes;
}

}  // namespace dunnock::cpu
