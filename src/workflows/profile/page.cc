#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <numeric>
#include <set>

#include "core/shape.h"
#include "core/text.h"
#include "core/units.h"
#include "dunnock/profile.h"
#include "workflows/profile/page_assets.h"

namespace dunnock {
namespace {

/// More layers than this get charts as wide as the page.
constexpr size_t kLayersInHalfWidth = 150;

/// Any bytes as the text of an element or of a quoted attribute.
std::string as_html(std::string_view text) {
  std::string html;
  for (const char letter : escaped(text)) {
    const bool is_markup = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return html;
}

/// With what stands between backticks as code.
std::string note_html(std::string_view note) {
  std::string html;
  bool is_code = false;
  for (const std::string_view part : split_at(note, '`')) {
    html += is_code ? "<code>" + as_html(part) + "</code>" : as_html(part);
    is_code = !is_code;
  }
  return html;
}

constexpr std::array kLayerKinds = {"Convolution",
                                    "Depthwise",
                                    "Dense and matrix product",
                                    "Elementwise",
                                    "Pooling and reduction",
                                    "Moving and converting"};

/// An index into kLayerKinds.
int layer_kind(const LayerInfo& layer) {
  const auto is_any_of = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) {
      return layer.operator_name.find(part) != std::string::npos;
    });
  };
  if (layer.operator_name == "Conv") return layer.name.starts_with("dw") ? 1 : 0;
  if (layer.macs > 0) return 2;
  if (is_any_of({"Pool", "Reduce", "Softmax"})) return 4;
  return is_any_of({"uantize", "Cast", "Identity", "Reshape", "Transpose", "Slice", "Gather",
                    "Concat", "Pad"})
             ? 5
             : 3;
}

std::string count_text(double count) {
  if (count < 1e3) return fmt::format("{:.0f}", count);
  if (count < 1e6) return three_digits(count / 1e3) + " k";
  return count < 1e9 ? three_digits(count / 1e6) + " M" : three_digits(count / 1e9) + " G";
}

std::string size_text(double bytes) {
  return bytes < 1024 ? fmt::format("{:.0f} B", bytes) : bytes_text(std::llround(bytes));
}

std::string error_text(double share) {
  if (share < 1e-5) return share > 0 ? "&lt;0.001%" : "0%";
  return (share < 1e-3 ? fmt::format("{:.3f}", 100 * share) : three_digits(100 * share)) + "%";
}

std::string time_text(double microseconds) {
  std::string text = duration_text(microseconds);
  if (text.ends_with("us")) text.replace(text.size() - 2, 1, "&micro;");
  return text;
}

/// One figure of every layer.
struct Series {
  std::string_view name;
  std::string note;
  std::string (*text)(double);
  std::vector<std::optional<double>> values;

  double most() const { return values.empty() ? 0 : std::ranges::max(values).value_or(0); }
  bool is_known() const {
    return std::ranges::any_of(values, [](auto value) { return value.has_value(); });
  }

  /// A round number, of which up to five reach the greatest value.
  double tick() const {
    const bool is_binary = text == size_text;
    const double least = std::max(most() / 5, is_binary || text == count_text ? 1 : 1e-5);
    if (is_binary) return std::exp2(std::ceil(std::log2(least)));
    const double power = std::pow(10, std::floor(std::log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
  }
};

std::vector<Series> series_of(const Profile& profile) {
  const bool is_device = profile.flash_bytes.has_value();
  std::vector<Series> all = {
      {is_device ? "Instructions" : "Time", profile.time_note, is_device ? count_text : time_text},
      {"Size",
       is_device ? "Weights and biases, as the model stores them. Flash holds no dead channels."
                 : "Weights and biases, as the model stores them.",
       size_text},
      {"RAM",
       fmt::format("All activations and scratch that are in use while the layer runs {}.",
                   is_device ? "on " + profile.machine : "here"),
       size_text},
      {"Error", profile.error_note, error_text}};
  for (const LayerProfile& layer : profile.layers) {
    const int64_t bytes = layer.info.weight_bytes;
    all[0].values.push_back(layer.time > 0.0 ? layer.time : std::nullopt);
    all[1].values.push_back(bytes > 0 ? std::optional<double>(bytes) : std::nullopt);
    all[2].values.emplace_back(layer.ram_bytes);
    all[3].values.push_back(layer.error);
  }
  if (!all[1].is_known()) all[1].note = "The model has no weights.";
  return all;
}

class ProfilePage {
 public:
  explicit ProfilePage(const Profile& profile)
      : profile_(profile), layers_(profile.layers), series_(series_of(profile)) {}

  std::string write(std::string_view title) && {
    add("<!DOCTYPE html>\n<html lang='en'><meta charset='utf-8'>"
        "<meta name='viewport' content='width=device-width, initial-scale=1'>"
        "<title>{0}</title><style>{1}</style>\n<h1>{0}</h1><p>{2} on {3}, profiled by dunnock</p>",
        as_html(title), kPageStyle, counted(std::ssize(layers_), "layer"),
        as_html(profile_.machine));
    add_totals();
    add_legend();
    add("<div class='charts{}'>", layers_.size() > kLayersInHalfWidth ? " dense" : "");
    for (const Series& series : series_) add_card(series);
    add("</div>");
    add_table();
    add("<script>{}</script></html>", kPageScript);
    return std::move(html_);
  }

 private:
  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(html_), format, std::forward<Args>(args)...);
    html_ += '\n';
  }

  std::string name(size_t layer) const { return as_html(layers_[layer].info.name); }
  int kind(size_t layer) const { return layer_kind(layers_[layer].info); }

  void add_totals() {
    const auto tile = [&](std::string_view label, const std::string& value) {
      add("<div><dt>{}</dt><dd>{}</dd></div>", label, value);
    };
    int64_t macs = 0;
    int64_t weight_bytes = 0;
    for (const LayerProfile& layer : layers_) {
      macs += layer.info.macs;
      weight_bytes += layer.info.weight_bytes;
    }
    add("<dl>");
    if (profile_.time) tile(series_[0].name, series_[0].text(*profile_.time));
    tile("MACs", count_text(static_cast<double>(macs)));
    tile("Weights", bytes_text(weight_bytes));
    if (profile_.flash_bytes) tile("Flash", bytes_text(*profile_.flash_bytes));
    tile("RAM", bytes_text(profile_.ram_bytes));
    if (profile_.error) tile("Output error", error_text(*profile_.error));
    add("</dl>");
  }

  void add_legend() {
    std::set<int> kinds;
    for (size_t layer = 0; layer < layers_.size(); ++layer) kinds.insert(kind(layer));
    add("<p class='legend'>");
    for (const int kind : kinds) add("<span class='k{}'><i></i>{}</span>", kind, kLayerKinds[kind]);
    add("</p>");
  }

  void add_card(const Series& series) {
    add("<section><h2>{}</h2>", series.name);
    if (!series.is_known())
      return add("<p class='missing'><span>{}</span></p></section>", note_html(series.note));
    add("<p>{}</p><figure><svg role='img' aria-label='{} of each layer'>", note_html(series.note),
        series.name);
    const double tick = series.tick();
    const int ticks = std::max(1, static_cast<int>(std::ceil(series.most() / tick)));
    for (int i = 0; i <= ticks; ++i) {
      add("<line x2='100%' y1='{0:.4g}%' y2='{0:.4g}%'/><text x='-8' y='{0:.4g}%' dy='4' "
          "text-anchor='end'>{1}</text>",
          100 - 100.0 * i / ticks, i == 0 ? "0" : without_idle_zeros(series.text(i * tick)));
    }
    add_bars(series, ticks * tick);
    add_layer_labels();
    add("</svg></figure>");
    add_largest(series);
    add("</section>");
  }

  /// "2.50 ms" as "2.5 ms".
  static std::string without_idle_zeros(std::string text) {
    size_t end = text.find_first_of(" %");
    if (text.find('.') == std::string::npos) return text;
    while (text[end - 1] == '0') text.erase(--end, 1);
    if (text[end - 1] == '.') text.erase(end - 1, 1);
    return text;
  }

  /// In percent of the chart, so that it fits any screen while its text keeps its size.
  double slot() const { return 100 / static_cast<double>(layers_.size()); }

  void add_bars(const Series& series, double top) {
    const double width = std::min(0.8 * slot(), 14.0);
    for (size_t layer = 0; layer < layers_.size(); ++layer) {
      const std::optional<double> value = series.values[layer];
      if (!value) continue;
      const double left = static_cast<double>(layer) * slot();
      const double height = *value > 0 ? std::max(100 * *value / top, 0.6) : 0;
      add("<a href='#l{}' class='k{}' tabindex='-1'><title>{}: {}</title>"
          "<rect x='{:.5g}%' y='{:.4g}%' width='{:.4g}%' height='{:.4g}%'/>"
          "<rect class='hit' x='{:.5g}%' width='{:.4g}%' height='100%'/></a>",
          layer, kind(layer), name(layer), series.text(*value), left + (slot() - width) / 2,
          100 - height, width, height, left, slot());
    }
  }

  /// As many as fit, each under its bar. A narrow screen hides every other one.
  void add_layer_labels() {
    const auto count = std::ssize(layers_);
    const int64_t step = ceil_div<int64_t>(count, 6);
    for (int64_t layer = step / 2; layer < count - step / 3; layer += step) {
      add("<text x='{:.5g}%' y='100%' dy='17' text-anchor='middle'{}>{}</text>",
          (static_cast<double>(layer) + 0.5) * slot(),
          count > 3 && layer / step % 2 == 1 ? " class='minor'" : "", name(layer));
    }
  }

  void add_largest(const Series& series) {
    std::vector<size_t> order(layers_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](size_t layer) { return series.values[layer]; });
    order.resize(std::min<size_t>(order.size(), 3));
    add("<ol aria-label='Largest'>");
    for (const size_t layer : order) {
      if (const std::optional<double> value = series.values[layer]) {
        add("<li class='k{}'><a href='#l{}'><i></i>{}<b>{}</b></a></li>", kind(layer), layer,
            name(layer), series.text(*value));
      }
    }
    add("</ol>");
  }

  void add_table() {
    std::vector<Series> columns = {{"MACs", "", count_text}};
    for (const LayerProfile& layer : layers_)
      columns[0].values.push_back(layer.info.macs > 0 ? std::optional<double>(layer.info.macs)
                                                      : std::nullopt);
    std::ranges::copy_if(series_, std::back_inserter(columns), &Series::is_known);
    std::vector<double> greatest;
    add("<section><table><thead><tr><th>Layer</th><th>Operator</th><th>Output</th>");
    for (const Series& column : columns) {
      add("<th><button title='Sort'>{}</button></th>", column.name);
      greatest.push_back(column.most());
    }
    add("</tr></thead><tbody>");
    for (size_t layer = 0; layer < layers_.size(); ++layer) {
      const LayerInfo& info = layers_[layer].info;
      add("<tr id='l{}' class='k{}'><th "
          "scope='row'><i></i>{}</th><td>{}<small>{}</small></td><td>{}</td>",
          layer, kind(layer), name(layer), as_html(info.description),
          as_html(shortened(info.node_name, 56)), type_text(info.output));
      for (size_t i = 0; i < columns.size(); ++i) add_cell(columns[i], layer, greatest[i]);
      add("</tr>");
    }
    add("</tbody></table></section>");
  }

  void add_cell(const Series& column, size_t layer, double greatest) {
    const std::optional<double> value = column.values[layer];
    const bool is_fused = column.text == time_text && layers_[layer].time == 0.0;
    if (!value) return add("{}", is_fused ? "<td class='fused'>fused</td>" : "<td></td>");
    add("<td data-value='{:.12g}' style='--share:{:.3f}'>{}</td>", *value,
        greatest > 0 ? *value / greatest : 0, column.text(*value));
  }

  const Profile& profile_;
  const std::vector<LayerProfile>& layers_;
  std::vector<Series> series_;
  std::string html_;
};

}  // namespace

std::string to_html(const Profile& profile, std::string_view title) {
  return ProfilePage(profile).write(title);
}

}  // namespace dunnock
