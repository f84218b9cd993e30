#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <unordered_map>

#include "core/error.h"
#include "core/random.h"
#include "core/text.h"
#include "data/classes.h"
#include "data/dataset.h"
#include "data/source.h"
#include "data/unicode.h"

namespace dunnock {

struct Samples::Contents {
  struct Item {
    const data::Source* source;
    int64_t index;
    int label = 0;
  };

  void open(const Dataset::Contents& dataset);
  void open_one_file_an_input(const std::vector<data::File>& files);
  void leave_out_empty_sources();
  void assign_labels();
  void settle_preprocessing();

  std::string name;
  Preprocessing preprocessing;
  std::vector<std::string> notes;
  /// The sources refer to the feeders and the numbers, and the items to the sources.
  data::TableNumbers numbers;
  std::vector<data::Feeder> feeders;
  std::vector<data::Source> sources;
  std::vector<Item> items;
  std::vector<std::string> classes;
};

namespace {

/// Which `count` of the things with these labels to take. Each class gets its share to within one,
/// and classes too small for a share take turns.
std::vector<bool> stratified_choice(const std::vector<int>& labels, int64_t count, uint64_t seed) {
  const int64_t total = std::ssize(labels);
  Random random(seed);
  std::vector<int> class_rank(labels.empty() ? 0 : std::ranges::max(labels) + 1);
  std::iota(class_rank.begin(), class_rank.end(), 0);
  random.shuffle(class_rank);
  std::vector<int64_t> order(total);
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(order);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return class_rank[labels[i]]; });

  std::vector<bool> is_taken(total);
  for (int64_t i = 0; i < count; ++i) is_taken[order[(2 * i + 1) * total / (2 * count)]] = true;
  return is_taken;
}

}  // namespace

void Samples::Contents::open(const Dataset::Contents& dataset) {
  const std::vector<data::File>& files = dataset.listing.files;
  const auto is_npz = [](const data::File& file) { return file.kind == data::FileKind::kNpz; };
  if (feeders.size() > 1 && dataset.is_list_of_files && files.size() == feeders.size() &&
      std::ranges::none_of(files, is_npz)) {
    return open_one_file_an_input(files);
  }
  // Mapping a file takes longer than reading a small sample, but only so many can stay mapped.
  constexpr size_t kMostKeptOpen = 1000;
  for (data::File file : files) {
    std::vector<data::Source> found = within(file.name, [&] {
      if (files.size() <= kMostKeptOpen && file.kind != data::FileKind::kImage && !file.arrays)
        file.contents = file.load();
      return sources_of(file, feeders, preprocessing, numbers);
    });
    std::ranges::move(found, std::back_inserter(sources));
  }
}

void Samples::Contents::open_one_file_an_input(const std::vector<data::File>& files) {
  std::vector<data::Source> parts;
  for (size_t i = 0; i < files.size(); ++i) {
    Preprocessing settings = preprocessing;
    const auto open_file = [&] {
      return sources_of(files[i], {&feeders[i], 1}, settings, numbers).front();
    };
    parts.push_back(within(files[i].name, open_file));
    if (parts[i].count != parts[0].count) {
      refuse("{} holds {}, but {} holds {}", files[0].name, counted(parts[0].count, "sample"),
             files[i].name, parts[i].count);
    }
  }
  sources = {parts[0]};
  sources[0].name = name;
  sources[0].read = [parts](int64_t index) {
    std::vector<Tensor> inputs(parts.size());
    for (size_t i = 0; i < parts.size(); ++i) inputs[i] = std::move(parts[i].read(index)[0]);
    return inputs;
  };
}

void Samples::Contents::leave_out_empty_sources() {
  std::vector<std::string> names;
  std::erase_if(sources, [&](const data::Source& source) {
    if (source.count == 0) names.push_back(source.name);
    return source.count == 0;
  });
  const std::string why = "too short for one sample of " + feeders[0].description();
  if (sources.empty()) refuse("{}: is {}", name, why);
  if (!names.empty()) notes.push_back(fmt::format("left out {}: {}", listed(names, 2), why));
}

void Samples::Contents::assign_labels() {
  const auto lacks_labels = [](const data::Source& source) { return source.labels.empty(); };
  if (std::ranges::any_of(sources, lacks_labels)) return;
  const auto label_of = [](const Item& item) -> const std::string& {
    return item.source->labels[item.source->labels.size() == 1 ? 0 : item.index];
  };
  std::map<std::string, int64_t> counts;
  for (const Item& item : items) ++counts[label_of(item)];
  classes = data::sorted_classes(counts);
  std::unordered_map<std::string, int> by_key;
  for (int i = 0; i < std::ssize(classes); ++i) by_key[data::caseless(classes[i])] = i;
  std::unordered_map<std::string, int> by_label;
  for (const auto& [label, count] : counts) by_label[label] = by_key.at(data::caseless(label));
  for (Item& item : items) item.label = by_label.at(label_of(item));
}

void Samples::Contents::settle_preprocessing() {
  if (std::ranges::any_of(sources, &data::Source::has_pixels)) {
    preprocessing.only_for_pixels = true;
    preprocessing.resize = preprocessing.resize.value_or(Resize::kCrop);
  } else if (preprocessing.only_for_pixels &&
             !(preprocessing.mean.empty() && preprocessing.std.empty())) {
    notes.emplace_back(
        "the values were taken as they are, since the model's mean and std are for 8-bit pixels");
  }
}

Samples::Samples(const Dataset& data, std::vector<TensorInfo> inputs, Preprocessing preprocessing) {
  if (inputs.empty()) refuse("the model has no input to take samples");
  auto contents = std::make_shared<Contents>();
  contents->name = data.contents_->name;
  contents->notes = data.contents_->listing.notes;
  // The inputs after the first are masks, states and the like, which are not normalized.
  for (TensorInfo& input : inputs) {
    contents->feeders.emplace_back(std::move(input),
                                   contents->feeders.empty() ? preprocessing : Preprocessing());
  }
  contents->preprocessing = std::move(preprocessing);
  const bool knew_columns = !contents->preprocessing.columns.empty();
  contents->open(*data.contents_);
  contents->numbers.finish();
  if (const auto& columns = contents->preprocessing.columns; !knew_columns && columns.size() > 1) {
    contents->notes.push_back(fmt::format(
        "the model does not name its columns, so it is given {} in the file's order; --columns "
        "sets another",
        listed(columns, 4)));
  }
  contents->leave_out_empty_sources();
  int64_t total = 0;
  for (const data::Source& source : contents->sources) total += source.count;
  contents->items.reserve(total);
  for (const data::Source& source : contents->sources) {
    for (int64_t i = 0; i < source.count; ++i) contents->items.push_back({&source, i});
  }
  contents->assign_labels();
  contents->settle_preprocessing();

  chosen_.resize(contents->items.size());
  std::iota(chosen_.begin(), chosen_.end(), 0);
  contents_ = std::move(contents);
}

std::vector<Tensor> Samples::read(int64_t index) const {
  const Contents::Item& item = contents_->items[chosen_.at(index)];
  // Not within(), since making the name takes longer than reading a small sample.
  try {
    return item.source->read(item.index);
  } catch (const Error& error) {
    refuse("{}: {}", name(index), error.what());
  }
}

std::string Samples::name(int64_t index) const {
  const Contents::Item& item = contents_->items[chosen_.at(index)];
  const data::Source& source = *item.source;
  return source.count == 1 ? source.name : fmt::format("{}[{}]", source.name, item.index);
}

const std::string& Samples::origin() const { return contents_->name; }
const std::vector<std::string>& Samples::notes() const { return contents_->notes; }
const std::vector<std::string>& Samples::classes() const { return contents_->classes; }
int Samples::label(int64_t index) const { return contents_->items[chosen_.at(index)].label; }
const Preprocessing& Samples::preprocessing() const { return contents_->preprocessing; }

std::vector<float> Samples::targets(int64_t index) const {
  const Contents::Item& item = contents_->items[chosen_.at(index)];
  std::vector<float> targets;
  if (item.source->read_targets) {
    const Tensor row = item.source->read_targets(item.index);
    for (int64_t i = 0; i < row.size(); ++i) targets.push_back(static_cast<float>(row.get(i)));
  } else if (has_labels()) {
    std::string text = classes()[item.label];
    std::ranges::replace(text, ',', '.');
    targets = {parse_float(text).value_or(NAN)};
  }
  if (targets.empty()) {
    refuse("{}: has no targets. Add an array y to an .npz, or name a CSV's --label-column",
           name(index));
  }
  if (!std::ranges::all_of(targets, [](float target) { return std::isfinite(target); }))
    refuse("{}: its target is not a finite number", name(index));
  return targets;
}

std::optional<size_t> Samples::width_axis(int64_t index) const {
  return contents_->items[chosen_.at(index)].source->width_axis;
}

template <typename Predicate>
Samples Samples::where(Predicate&& is_kept) const {
  Samples kept = *this;
  kept.chosen_.clear();
  for (int64_t i = 0; i < size(); ++i) {
    if (is_kept(i)) kept.chosen_.push_back(chosen_[i]);
  }
  return kept;
}

Samples Samples::test() const {
  Samples test = where(
      [&](int64_t i) { return contents_->items[chosen_[i]].source->part == data::Part::kTest; });
  return test.size() > 0 ? test : *this;
}

Split Samples::split(uint64_t seed, double share) const {
  if (!(share > 0 && share < 1))
    refuse("the share to hold out is {}, but must be in (0, 1)", share);
  const auto source_of = [&](int64_t i) { return contents_->items[chosen_[i]].source; };
  Samples train = where([&](int64_t i) { return source_of(i)->part != data::Part::kTest; });
  if (train.size() > 0 && train.size() < size()) return {std::move(train), test()};

  std::vector<int64_t> group_of(size());
  std::vector<int> group_labels;
  for (int64_t i = 0; i < size(); ++i) {
    const bool goes_on = i > 0 && source_of(i)->is_recording && source_of(i) == source_of(i - 1);
    if (!goes_on) group_labels.push_back(label(i));
    group_of[i] = std::ssize(group_labels) - 1;
  }
  const int64_t groups = std::ssize(group_labels);
  const int64_t wanted = std::max<int64_t>(std::llround(share * static_cast<double>(groups)), 1);
  const std::vector<bool> is_held =
      stratified_choice(group_labels, std::min(wanted, groups - 1), seed);
  return {where([&](int64_t i) { return !is_held[group_of[i]]; }),
          where([&](int64_t i) { return is_held[group_of[i]]; }), true};
}

Samples Samples::choose(int64_t count, uint64_t seed) const {
  if (count >= size()) return *this;
  std::vector<int> labels(size());
  for (int64_t i = 0; i < size(); ++i) labels[i] = label(i);
  const std::vector<bool> is_taken = stratified_choice(labels, count, seed);
  return where([&](int64_t i) { return is_taken[i]; });
}

}  // namespace dunnock
