#include "cpu/planner.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "cpu/moves.h"

namespace dunnock::cpu {
namespace {

constexpr int kUnused = -1;

Stored with_blocks(Stored stored, int64_t block_channels) {
  stored.block_channels = std::max<int64_t>(block_channels, 1);
  stored.block_bytes = stored.pixels * stored.pixel_bytes();
  if (stored.pixels == 1) return stored;
  stored.block_bytes = round_up(stored.pixels, 2 * kPixelGroup) * stored.pixel_bytes();
  // Blocks a power of two apart would all compete for the same few sets of the cache.
  if (stored.block_bytes % 1024 == 0) stored.block_bytes += kVectorAlignment;
  return stored;
}

Uses uses_with(const Graph& graph, std::span<const ValueId> kept) {
  Uses uses(graph);
  for (const ValueId id : kept) {
    if (uses.readers[id].size() == 1) uses.readers[id].resize(2, uses.readers[id][0]);
  }
  return uses;
}

void count_live_bytes(const std::vector<Lifetime>& lifetimes, std::vector<Step>& steps) {
  std::vector<int64_t> changes(steps.size() + 1);
  for (const Lifetime& lifetime : lifetimes) {
    changes[lifetime.first] += lifetime.bytes;
    changes[lifetime.last + 1] -= lifetime.bytes;
  }
  int64_t bytes = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    bytes += changes[i];
    steps[i].info.live_bytes += bytes;
  }
}

}  // namespace

Planner::Planner(const Graph& graph, const EngineOptions& options, std::span<const ValueId> kept)
    : graph(graph),
      uses(uses_with(graph, kept)),
      kernels(kernels_for(options.isa)),
      threads(options.threads),
      sharing(graph, threads, kernels.lanes),
      forms_(graph.values.size()),
      is_complete_(graph.nodes.size()),
      is_unlisted_(graph.nodes.size()) {
  for (int index = 0; index < std::ssize(graph.inputs); ++index) {
    const ValueId id = graph.inputs[index];
    Stored stored = arrange(graph[id], Arrangement::kPlain);
    stored.buffer = add_buffer({Buffer::kInput, index});
    if (is_flipped(graph[id])) {
      const BufferId codes = std::exchange(stored.buffer, scratch(stored.bytes()));
      add_sign_flip(codes, stored.buffer, graph[id].size());
    }
    forms_[id] = {stored};
  }
}

Stored Planner::arrange(const Value& value, Arrangement arrangement) const {
  return arrange(value.shape, static_cast<int64_t>(size_of(value.encoding.dtype)), arrangement);
}

Stored Planner::arrange(const Shape& shape, int64_t element_bytes, Arrangement arrangement) const {
  const Stored stored{.pixels = shape.empty() ? 1 : extent(shape, 0, shape.size() - 1),
                      .channels = shape.empty() ? 1 : shape.back(),
                      .element_bytes = element_bytes};
  if (arrangement == Arrangement::kPlain) return with_blocks(stored, stored.channels);
  return with_blocks(stored,
                     arrangement == Arrangement::kHalfBlocked ? kernels.lanes / 2 : kernels.lanes);
}

bool Planner::is_blocked(const Stored& stored) const {
  return stored.block_channels == kernels.lanes;
}

bool Planner::is_half_blocked(ValueId id) const {
  if (!kernels.has_half_blocks || forms_[id].empty()) return false;
  const Stored& stored = forms_[id].front();
  return stored.pixels > 1 && fitting(stored, Arrangement::kHalfBlocked, Access::kWithMargins);
}

bool Planner::has_margins(const Stored& stored) const {
  const Buffer::Home home = plan_.buffers[stored.buffer].home;
  return home == Buffer::kArena || home == Buffer::kConstant;
}

std::optional<Stored> Planner::fitting(const Stored& stored, Arrangement arrangement,
                                       Access access) const {
  if (access == Access::kWithMargins && !has_margins(stored)) return std::nullopt;
  // One pixel is the same in every arrangement.
  if (arrangement == Arrangement::kBlocked && stored.pixels == 1)
    return with_blocks(stored, kernels.lanes);
  const bool fits = arrangement == Arrangement::kPlain ? stored.is_plain()
                    : arrangement == Arrangement::kHalfBlocked
                        ? stored.block_channels == kernels.lanes / 2
                        : arrangement == Arrangement::kAny || is_blocked(stored);
  return fits ? std::optional(stored) : std::nullopt;
}

Arrangement Planner::natural_arrangement(const View& view, const Shape& shape) const {
  const bool is_narrow = shape.empty() || shape.back() < kernels.lanes / 2;
  return is_narrow || (view.strided() != nullptr && shape.back() % (kernels.lanes / 2) != 0 &&
                       !is_blocked(view.sources()[0]))
             ? Arrangement::kPlain
             : Arrangement::kBlocked;
}

View Planner::view(ValueId id) {
  if (const auto found = deferred_.find(id); found != deferred_.end()) return found->second;
  if (forms_[id].empty()) forms_[id] = {constant(graph[id], Arrangement::kPlain)};
  return {forms_[id].front(), graph[id].shape};
}

View Planner::reshaped(const View& view, const Shape& shape) {
  if (std::optional<View> result = view.reshaped(shape)) return *std::move(result);
  return View(store(view, Arrangement::kPlain, Access::kExact), view.shape())
      .reshaped(shape)
      .value();
}

Stored Planner::store(const View& view, Arrangement arrangement, Access access) {
  if (element_count(view.shape()) == 0) return view.sources()[0];
  if (const std::optional<Stored> own = view.as_stored()) {
    if (const std::optional<Stored> fit = fitting(*own, arrangement, access)) {
      add({{"view"}}, {fit->buffer});
      return *fit;
    }
  }
  if (arrangement == Arrangement::kAny) arrangement = natural_arrangement(view, view.shape());
  Stored stored = arrange(view.shape(), view.sources()[0].element_bytes, arrangement);
  stored.buffer = scratch(stored.bytes());
  add_move(view, {stored, view.shape()});
  return stored;
}

Stored Planner::read(ValueId id, Arrangement arrangement, Access access) {
  std::vector<Stored>& forms = forms_[id];
  for (const Stored& form : forms) {
    if (const std::optional<Stored> fit = fitting(form, arrangement, access)) return *fit;
  }
  if (graph[id].is_constant()) return forms.emplace_back(constant(graph[id], arrangement));
  const Stored stored = store(view(id), arrangement, access);
  settle(id, stored);
  return forms.emplace_back(stored);
}

void Planner::defer(int node, View view) {
  is_complete_[node] = is_unlisted_[node] = true;
  deferred_.emplace(graph.nodes[node].output, std::move(view));
}

void Planner::settle(ValueId id, const Stored& result) {
  if (deferred_.erase(id) == 0) return;
  std::vector<int> nodes = {uses.writer[id]};
  is_unlisted_[nodes[0]] = false;
  list_nodes(std::move(nodes), result);
}

void Planner::list_nodes(std::vector<int> nodes, const Stored& result) {
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const ValueId id : graph.nodes[nodes[i]].inputs) {
      const int writer = uses.writer[id];
      if (writer == Uses::kNone || !is_unlisted_[writer]) continue;
      is_unlisted_[writer] = false;
      nodes.push_back(writer);
    }
  }
  std::sort(nodes.begin(), nodes.end());
  plan_.steps.back().info.nodes = std::move(nodes);
  plan_.steps.back().result = result;
}

Stored Planner::create(ValueId id, Arrangement arrangement, Access access) {
  if (access != Access::kExact || arrangement != Arrangement::kPlain || !uses.is_output[id] ||
      is_flipped(graph[id])) {
    return create(graph[id], arrangement);
  }
  Stored stored = arrange(graph[id], arrangement);
  const auto index =
      std::find(graph.outputs.begin(), graph.outputs.end(), id) - graph.outputs.begin();
  stored.buffer = add_buffer({Buffer::kOutput, index});
  return stored;
}

Stored Planner::create(const Value& value, Arrangement arrangement) {
  Stored stored = arrange(value, arrangement);
  stored.buffer = scratch(stored.bytes());
  return stored;
}

Stored Planner::create_like(const Stored& model, int64_t pixels, int64_t channels) {
  Stored stored = model;
  stored.pixels = pixels;
  stored.channels = channels;
  stored = with_blocks(stored, model.block_channels);
  stored.buffer = scratch(stored.bytes());
  return stored;
}

BufferId Planner::scratch(int64_t bytes) {
  if (bytes > INT32_MAX - kBackMargin)
    refuse("a tensor needs {} bytes, and the limit is 2 GiB; use a smaller batch", bytes);
  return add_buffer({.home = Buffer::kArena, .bytes = kFrontMargin + bytes + kBackMargin});
}

Stored Planner::constant(const Value& value, Arrangement arrangement) {
  Stored stored = arrange(value, arrangement);
  std::byte* data =
      constants().allocate<std::byte>(kFrontMargin + stored.bytes() + kBackMargin).data() +
      kFrontMargin;
  write_stored(*value.constant, value, stored, data);
  stored.buffer = add_buffer({.home = Buffer::kConstant, .constant = data});
  return stored;
}

BufferId Planner::filler(std::span<const std::byte> element, int64_t bytes) {
  const std::span<std::byte> data = constants().allocate<std::byte>(bytes);
  for (size_t at = 0; at < data.size(); at += element.size())
    std::memcpy(&data[at], element.data(), element.size());
  return add_buffer({.home = Buffer::kConstant, .constant = data.data()});
}

BufferId Planner::add_buffer(Buffer buffer) {
  plan_.buffers.push_back(buffer);
  lifetimes_.push_back({buffer.bytes, kUnused, kUnused});
  return static_cast<BufferId>(plan_.buffers.size() - 1);
}

void Planner::add(Step step, const std::vector<BufferId>& buffers) {
  for (const BufferId buffer : buffers) {
    if (buffer < 0) continue;
    Lifetime& lifetime = lifetimes_[buffer];
    lifetime.last = static_cast<int>(plan_.steps.size());
    if (lifetime.first == kUnused) lifetime.first = lifetime.last;
  }
  plan_.steps.push_back(std::move(step));
}

void Planner::add_copies(std::string kernel, Copies copies, BufferId from, BufferId to) {
  add({{std::move(kernel)},
       [copies = std::move(copies), from, to](const Work& work) {
         run_copies(copies, work[from], work[to]);
       }},
      {from, to});
}

void Planner::add_move(const View& from, const View& to, std::string kernel) {
  const auto can_overrun = [&](const Stored& stored) { return has_margins(stored); };
  const Stored& target = to.sources()[0];
  std::vector<Copies> copies = plan_moves(
      from, to,
      has_margins(target) && std::all_of(from.sources().begin(), from.sources().end(), can_overrun),
      kernels, constants());
  std::vector<std::pair<BufferId, Copies>> parts;
  std::vector<BufferId> buffers = {target.buffer};
  for (size_t i = 0; i < copies.size(); ++i) {
    if (copies[i].empty()) continue;
    buffers.push_back(from.sources()[i].buffer);
    parts.emplace_back(buffers.back(), std::move(copies[i]));
  }
  add({{std::move(kernel)},
       [parts = std::move(parts), output = target.buffer](const Work& work) {
         for (const auto& [source, list] : parts) run_copies(list, work[source], work[output]);
       }},
      buffers);
}

void Planner::add_sign_flip(BufferId from, BufferId to, int64_t count) {
  add({{"flip sign"},
       [=, flip = kernels.flip_sign](const Work& work) {
         flip(work.as<uint8_t>(from), work.as<uint8_t>(to), count);
       }},
      {from, to});
}

void Planner::complete(std::vector<int> nodes, const Stored& result) {
  for (const int node : nodes) is_complete_[node] = true;
  forms_[graph.nodes[nodes.back()].output] = {result};
  list_nodes(std::move(nodes), result);
}

void Planner::write_output(int index) {
  const ValueId id = graph.outputs[index];
  Stored output = arrange(graph[id], Arrangement::kPlain);
  output.buffer = add_buffer({Buffer::kOutput, index});
  if (graph[id].size() == 0) return;
  if (is_flipped(graph[id])) {
    return add_sign_flip(read(id, Arrangement::kPlain).buffer, output.buffer, graph[id].size());
  }
  const View from = view(id);
  const Buffer& buffer = plan_.buffers[from.sources()[0].buffer];
  if (!deferred_.contains(id) && buffer.home == Buffer::kOutput && buffer.place == index) return;
  add_move(from, {output, graph[id].shape}, "output");
  settle(id, output);
  if (forms_[id].empty()) forms_[id] = {output};
}

Plan Planner::finish() && {
  for (int index = 0; index < std::ssize(graph.outputs); ++index) write_output(index);

  // Writing where another core has just been costs as much as reading its data. Buffers of one size
  // are divided among threads alike, so with threads only those share memory.
  std::map<int64_t, std::vector<BufferId>> groups;
  for (BufferId id = 0; id < std::ssize(plan_.buffers); ++id) {
    if (plan_.buffers[id].home != Buffer::kArena) continue;
    ensure(lifetimes_[id].first != kUnused, "a step uses every buffer");
    groups[sharing.is_spread() ? plan_.buffers[id].bytes : 0].push_back(id);
  }
  for (const auto& [bytes, buffers] : groups) {
    std::vector<Lifetime> lifetimes;
    for (const BufferId id : buffers) lifetimes.push_back(lifetimes_[id]);
    const Arena arena = plan_arena(lifetimes, kVectorAlignment);
    const int64_t start = round_up(plan_.arena_bytes, kVectorAlignment);
    for (size_t i = 0; i < buffers.size(); ++i)
      plan_.buffers[buffers[i]].place = start + arena.offsets[i];
    plan_.arena_bytes = start + arena.bytes;
    count_live_bytes(lifetimes, plan_.steps);
  }
  return std::move(plan_);
}

}  // namespace dunnock::cpu
