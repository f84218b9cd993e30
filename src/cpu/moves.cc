#include "cpu/moves.h"

#include <algorithm>
#include <bit>

namespace dunnock::cpu {
namespace {

/// Pixels that all pieces pass over before the next ones, so that they are still in L1.
constexpr size_t kSweepPixels = 256;

struct Move {
  int64_t from;
  int64_t to;
};

/// What is copied for every pixel: neighbouring elements, or some lanes of a vector.
struct Piece {
  Move start;
  int64_t elements;
  const int8_t* order = nullptr;
};

std::vector<Move> moves_on(Axes axes, const View& from, const View& to, Move origin) {
  const Tensor from_table = from.positions(axes);
  const Tensor to_table = to.positions(axes);
  const std::span<const int64_t> froms = from_table.values<int64_t>();
  const std::span<const int64_t> tos = to_table.values<int64_t>();
  std::vector<Move> moves(froms.size());
  for (size_t i = 0; i < moves.size(); ++i) moves[i] = {origin.from + froms[i], origin.to + tos[i]};
  return moves;
}

std::vector<Piece> runs_of(std::span<const Move> moves) {
  std::vector<Piece> runs;
  for (const Move& move : moves) {
    Piece* last = runs.empty() ? nullptr : &runs.back();
    if (last != nullptr && last->start.from + last->elements == move.from &&
        last->start.to + last->elements == move.to) {
      ++last->elements;
    } else {
      runs.push_back({move, 1});
    }
  }
  return runs;
}

/// The pieces of one block of the target: a permute of each vector that it draws on, unless copying
/// runs does as well.
std::vector<Piece> block_pieces(std::span<Move> moves, int lanes, ConstantPool& pool) {
  std::vector<Piece> runs = runs_of(moves);
  std::ranges::sort(moves, {}, &Move::from);
  std::vector<int64_t> starts;
  for (const Move& move : moves) {
    if (starts.empty() || move.from >= starts.back() + lanes) starts.push_back(move.from);
  }
  if (runs[0].elements == lanes || 2 * starts.size() > moves.size()) return runs;

  const int64_t block = moves[0].to / lanes * lanes;
  std::vector<Piece> picks;
  for (const int64_t start : starts) {
    std::vector<int8_t> order(lanes, -1);
    for (const Move& move : moves) {
      if (move.from >= start && move.from < start + lanes)
        order[move.to - block] = static_cast<int8_t>(move.from - start);
    }
    picks.push_back({{start, block}, lanes, pool.keep(order)});
  }
  return picks;
}

std::vector<Piece> blocked_pieces(std::span<Move> moves, int lanes, ConstantPool& pool) {
  std::vector<Piece> pieces;
  while (!moves.empty()) {
    size_t count = 1;
    while (count < moves.size() && moves[count].to / lanes == moves[0].to / lanes) ++count;
    for (const Piece& piece : block_pieces(moves.first(count), lanes, pool))
      pieces.push_back(piece);
    moves = moves.subspan(count);
  }
  return pieces;
}

/// The strides, or the offsets, of as many of the first pixels as one copy can take.
Copy sweep_over(std::span<const Move> pixels, int64_t element_bytes, ConstantPool& pool) {
  const auto offset = [&](size_t i) { return (pixels[i].from - pixels[0].from) * element_bytes; };
  size_t count = 1;
  bool is_even = true;
  for (; count < pixels.size() && std::abs(offset(count)) <= INT32_MAX &&
         pixels[count].to - pixels[count - 1].to == pixels[1].to - pixels[0].to;
       ++count) {
    is_even &= offset(count) - offset(count - 1) == offset(1);
  }
  Copy sweep{.count = static_cast<int64_t>(count)};
  if (count == 1) return sweep;
  sweep.to_stride = (pixels[1].to - pixels[0].to) * element_bytes;
  if (is_even) {
    sweep.from_stride = offset(1);
    return sweep;
  }
  const std::span<int32_t> offsets = pool.allocate<int32_t>(count);
  for (size_t i = 0; i < count; ++i) offsets[i] = static_cast<int32_t>(offset(i));
  sweep.from_offsets = offsets.data();
  return sweep;
}

}  // namespace

std::vector<Copies> plan_moves(const View& from, const View& to, bool may_overrun,
                               const Kernels& kernels, ConstantPool& pool) {
  const Stored& target = to.sources()[0];
  const int64_t element_bytes = target.element_bytes;
  std::vector<Copies> copies(from.sources().size());
  if (element_count(to.shape()) == 0) return copies;
  if (from.strided() != nullptr && to.strided() != nullptr) {
    copy_views(*from.strided(), *to.strided(), element_bytes, copies[0]);
    return copies;
  }

  const Axes inner = from.coupled_with(Axes().set(std::max<size_t>(to.shape().size(), 1) - 1));
  std::vector<Move> channels = moves_on(inner, from, to, {from.origin(), to.origin()});
  std::vector<Move> pixels = moves_on(~inner, from, to, {});
  const bool may_pick = may_overrun && inner.count() == 1 && pixels.size() > 1 &&
                        target.block_channels == kernels.lanes &&
                        (element_bytes == 1 || element_bytes == sizeof(float));
  std::vector<Piece> pieces =
      may_pick ? blocked_pieces(channels, kernels.lanes, pool) : runs_of(channels);
  // Scattered elements of a long row are better fetched a row at a time.
  if (!may_pick && target.is_plain() && channels.size() >= 16 &&
      4 * pieces.size() > channels.size()) {
    pieces = runs_of(pixels);
    pixels = std::move(channels);
  }

  for (std::span<const Move> rest = pixels; !rest.empty();) {
    Copy copy =
        sweep_over(pieces.size() > 1 ? rest.first(std::min(rest.size(), kSweepPixels)) : rest,
                   element_bytes, pool);
    for (const Piece& piece : pieces) {
      const int64_t position = rest[0].from + piece.start.from;
      copy.from = position % View::kSourceSpacing * element_bytes;
      copy.to = (rest[0].to + piece.start.to) * element_bytes;
      copy.bytes = piece.elements * element_bytes;
      copy.order = piece.order;
      copy.pick = piece.order == nullptr
                      ? nullptr
                      : (element_bytes == 1 ? kernels.bytes : kernels.floats).pick;
      add_copy(copy, copies[position / View::kSourceSpacing]);
    }
    rest = rest.subspan(copy.count);
  }
  return copies;
}

}  // namespace dunnock::cpu
