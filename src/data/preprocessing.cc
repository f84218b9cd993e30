#include "dunnock/preprocessing.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <filesystem>

#include "core/encoding.h"
#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "data/unicode.h"

namespace dunnock {
namespace {

constexpr std::string_view kMetadataPrefix = "dunnock.";
constexpr std::array<std::string_view, 3> kResizeNames = {"crop", "squash", "none"};
constexpr std::array<std::string_view, 2> kLayoutNames = {"nchw", "nhwc"};
constexpr std::array<std::string_view, 2> kTruthNames = {"false", "true"};
constexpr int kMaxCount = 1 << 24;

/// Calls visit(name, field...) for each field, taken from each of `settings`.
template <typename Visit, typename... Settings>
void for_each_field(Visit&& visit, Settings&... settings) {
  visit("mean", settings.mean...);
  visit("std", settings.std...);
  visit("only-for-pixels", settings.only_for_pixels...);
  visit("resize", settings.resize...);
  visit("resize-to", settings.resize_to...);
  visit("bgr", settings.bgr...);
  visit("layout", settings.layout...);
  visit("raw", settings.raw...);
  visit("hop", settings.hop...);
  visit("sample-rate", settings.sample_rate...);
  visit("columns", settings.columns...);
  visit("label-column", settings.label_column...);
  visit("classes", settings.classes...);
}

template <typename Field>
bool is_said(const Field& field) {
  return field != Field();
}

size_t choice_among(std::span<const std::string_view> names, std::string_view text) {
  const auto found = std::ranges::find(names, lower_case(trimmed(text)));
  if (found == names.end()) refuse("'{}' is not one of {}", text, fmt::join(names, ", "));
  return found - names.begin();
}

float finite_number(std::string_view text) {
  const std::optional<float> number = parse_float(trimmed(text));
  if (!number || !std::isfinite(*number)) refuse("'{}' is not a number", text);
  return *number;
}

// Each type of field has a parse() and its inverse, text_of().

void parse(std::string_view text, std::vector<float>& numbers) {
  numbers.clear();
  for (const std::string_view part : split_at(text, ',')) numbers.push_back(finite_number(part));
}
std::string text_of(const std::vector<float>& numbers) {
  return fmt::to_string(fmt::join(numbers, ","));
}

void parse(std::string_view text, bool& truth) { truth = choice_among(kTruthNames, text) == 1; }
std::string text_of(bool truth) { return std::string(kTruthNames[truth ? 1 : 0]); }

void parse(std::string_view text, Resize& resize) {
  resize = static_cast<Resize>(choice_among(kResizeNames, text));
}
std::string text_of(Resize resize) { return std::string(kResizeNames[static_cast<int>(resize)]); }

void parse(std::string_view text, ChannelOrder& layout) {
  layout = static_cast<ChannelOrder>(choice_among(kLayoutNames, text));
}
std::string text_of(ChannelOrder layout) {
  return std::string(kLayoutNames[static_cast<int>(layout)]);
}

void parse(std::string_view text, int& count) {
  const int64_t number = parse_integer(trimmed(text)).value_or(0);
  if (number < 1 || number > kMaxCount) {
    refuse("'{}' is not a whole number from 1 to {}", text, kMaxCount);
  }
  count = static_cast<int>(number);
}
std::string text_of(int count) { return std::to_string(count); }

void parse(std::string_view text, RawFormat& raw) {
  constexpr std::array kTypes = {DType::kFloat32, DType::kFloat16, DType::kInt8,
                                 DType::kUint8,   DType::kInt16,   DType::kInt32};
  std::array<std::string_view, kTypes.size()> names;
  std::ranges::transform(kTypes, names.begin(), [](DType dtype) { return name_of(dtype); });
  const std::vector<std::string_view> parts = split_at(text, ':');
  raw = {kTypes[choice_among(names, parts[0])]};
  if (parts.size() == 1) return;
  const std::optional<int64_t> zero = parts.size() == 3 ? parse_integer(parts[2]) : std::nullopt;
  if (!zero || *zero != static_cast<int32_t>(*zero)) {
    refuse("'{}' is neither TYPE nor TYPE:SCALE:ZERO, such as int8:0.5847:83", text);
  }
  raw.scale = finite_number(parts[1]);
  raw.zero_point = static_cast<int32_t>(*zero);
  check_encoding({raw.dtype, {*raw.scale}, {raw.zero_point}}, {});
}
std::string text_of(const RawFormat& raw) {
  if (!raw.scale) return std::string(name_of(raw.dtype));
  return fmt::format("{}:{}:{}", name_of(raw.dtype), *raw.scale, raw.zero_point);
}

// Names are percent-encoded, so that any bytes, commas too, travel in UTF-8 metadata.
void parse(std::string_view text, std::string& name) {
  name.clear();
  for (text = trimmed(text); !text.empty();) {
    auto byte = static_cast<uint8_t>(text[0]);
    const bool is_escape = byte == '%' && text.size() >= 3 &&
                           text.substr(1, 2).find_first_not_of("0123456789abcdef") == text.npos;
    if (is_escape) std::from_chars(&text[1], &text[1] + 2, byte, 16);
    name += static_cast<char>(byte);
    text.remove_prefix(is_escape ? 3 : 1);
  }
  if (name.empty()) refuse("a name is empty");
}
std::string text_of(const std::string& name) {
  return escaped(name, "%", trimmed(name) == name ? "%," : "%, ");
}

void parse(std::string_view text, std::vector<std::string>& names) {
  names.clear();
  for (const std::string_view part : split_at(text, ',')) parse(part, names.emplace_back());
}
std::string text_of(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ",") + text_of(name);
  return text;
}

template <typename Field>
void parse(std::string_view text, std::optional<Field>& field) {
  parse(text, field.emplace());
}
template <typename Field>
std::string text_of(const std::optional<Field>& field) {
  return text_of(*field);
}

std::vector<std::string> read_class_file(const std::filesystem::path& path) {
  const std::string file = read_file(path);
  std::string text(within(path.string(), [&] { return data::utf8_text({file}); }).bytes);
  std::ranges::replace(text, '\r', '\n');
  std::vector<std::string> names;
  for (const std::string_view line : split_at(text, '\n')) {
    if (!trimmed(line).empty()) names.emplace_back(trimmed(line));
  }
  if (names.empty()) refuse("{}: names no class", path.string());
  // A single line can only be a list.
  if (names.size() == 1) parse(text, names);
  return names;
}

}  // namespace

void Preprocessing::set(std::string_view name, std::string_view text) {
  std::error_code error;
  const bool names_a_file = text.find(',') == text.npos || std::filesystem::exists(text, error);
  if (name == "classes" && names_a_file) {
    classes = read_class_file(text);
    return;
  }
  bool is_known = false;
  const auto set_if_named = [&](std::string_view field_name, auto& field) {
    if (field_name != name) return;
    parse(text, field);
    is_known = true;
  };
  for_each_field(set_if_named, *this);
  if (!is_known) refuse("there is no preprocessing setting '{}'", name);
}

Preprocessing Preprocessing::over(const Preprocessing& stored) const {
  Preprocessing merged = *this;
  const auto fill = [](std::string_view, auto& field, const auto& stored_field) {
    if (!is_said(field)) field = stored_field;
  };
  for_each_field(fill, merged, stored);
  if (is_said(mean) || is_said(std)) merged.only_for_pixels = only_for_pixels;
  if (resize.value_or(Resize::kCrop) != Resize::kCrop) merged.resize_to = resize_to;
  return merged;
}

Preprocessing Preprocessing::from_metadata(const std::map<std::string, std::string>& metadata) {
  Preprocessing preprocessing;
  const auto load = [&](std::string_view name, auto& field) {
    const auto found = metadata.find(fmt::format("{}{}", kMetadataPrefix, name));
    if (found == metadata.end()) return;
    within("the model's metadata " + found->first, [&] { parse(found->second, field); });
  };
  for_each_field(load, preprocessing);
  return preprocessing;
}

void Preprocessing::store_in(std::map<std::string, std::string>& metadata) const {
  const auto store = [&](std::string_view name, const auto& field) {
    const std::string key = fmt::format("{}{}", kMetadataPrefix, name);
    metadata.erase(key);
    if (is_said(field)) metadata[key] = text_of(field);
  };
  for_each_field(store, *this);
}

std::string to_string(const Preprocessing& preprocessing) {
  std::vector<std::string> flags;
  const auto describe = [&](std::string_view name, const auto& field) {
    if (!is_said(field) || name == "classes" || name == "only-for-pixels") return;
    if (name == "bgr") {
      flags.emplace_back(*preprocessing.bgr ? "--bgr" : "--rgb");
    } else {
      flags.push_back(fmt::format("--{} {}", name, text_of(field)));
    }
  };
  for_each_field(describe, preprocessing);
  return fmt::to_string(fmt::join(flags, " "));
}

}  // namespace dunnock
