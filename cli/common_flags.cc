#include "cli/common_flags.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "dunnock/train.h"

namespace dunnock::cli {

namespace fs = std::filesystem;

namespace {

/// Splits NAME=VALUE at its last equals sign. Without one, the name is empty.
std::pair<std::string, std::string> name_and_value(const std::string& text) {
  const size_t at = text.rfind('=');
  if (at == std::string::npos) return {"", text};
  return {text.substr(0, at), text.substr(at + 1)};
}

}  // namespace

Shape parse_shape(std::string text) {
  std::erase_if(text, [](char c) { return c == '[' || c == ']' || c == ' '; });
  std::ranges::replace(text, 'x', ',');
  Shape shape;
  for (const std::string_view size : split_at(text, ','))
    shape.push_back(whole_number(std::string(size), 1, kMaxElements));
  return shape;
}

void declare_model(Flags& flags, fs::path& path, InputSizes& sizes) {
  flags.add("MODEL", "", "An ONNX or TFLite file", path).required();
  const auto set_shape = [&sizes](const std::string& text) { add_shape(text, sizes); };
  flags.add_setter("--shape", "[INPUT=]N,N", "Fix an input's free sizes", set_shape).may_recur =
      true;
  declare_dim(flags, sizes);
}

void declare_dim(Flags& flags, InputSizes& sizes) {
  const auto set_dim = [&sizes](const std::string& text) {
    const auto [name, size] = name_and_value(text);
    if (name.empty()) refuse("'{}' must have the form NAME=N", text);
    sizes.dims[name] = whole_number(size, 1, kMaxElements);
  };
  flags.add_setter("--dim", "NAME=N", "Fix a free size by its name", set_dim).may_recur = true;
}

void add_shape(const std::string& text, InputSizes& sizes) {
  const auto [name, shape] = name_and_value(text);
  sizes.shapes[name] = parse_shape(shape);
}

void declare_isa(Flags& flags, std::optional<Isa>& isa) {
  std::vector<std::string> names;
  for (const Isa available : available_isas()) names.emplace_back(name_of(available));
  const std::string help =
      fmt::format("Instruction set: {} (default: {})", listed(names), names[0]);
  flags.add_setter("--isa", "NAME", help,
                   [&isa](const std::string& text) { isa = isa_named(text); });
}

void declare_threads(Flags& flags, int& threads, const std::string& help) {
  flags.add_count("--threads", help, threads, kMostThreads);
}

void declare_loss(Flags& flags, Loss& loss) {
  flags.add_setter("--loss", "NAME",
                   "cross-entropy (default), mse for numeric targets,\n"
                   "or reconstruct for an autoencoder",
                   [&loss](const std::string& text) { loss = loss_named(text); });
}

void declare_preprocessing(Flags& flags, Preprocessing& preprocessing) {
  const auto add = [&](const std::string& name, const char* value_name, const char* help) {
    flags.add_setter("--" + name, value_name, help,
                     [&preprocessing, name](auto& text) { preprocessing.set(name, text); });
  };
  const auto add_order = [&](const char* name, const char* help, bool is_bgr) {
    flags.add_setter(name, "", help,
                     [&preprocessing, is_bgr](auto&) { preprocessing.bgr = is_bgr; });
  };
  flags.start_group("Preprocessing (default: what the model stores)");
  add("mean", "M[,M,M]", "Values become (value - mean) / std. Pixels are 0..255");
  add("std", "S[,S,S]", "Each takes one number, or one a channel");
  add("resize", "MODE",
      "crop (default): scale the short side, take the centre\n"
      "squash: ignore the aspect; none: only take the centre");
  add("resize-to", "PIXELS", "The short side before a crop (default: the input's)");
  add_order("--bgr", "Feed blue, green, red", true);
  add_order("--rgb", "Feed red, green, blue (default)", false);
  add("layout", "nchw|nhwc", "Where the channels are, if the input's shape leaves it open");
  add("raw", "TYPE", "What .bin files hold: float32, int8, int8:SCALE:ZERO...");
  add("hop", "ROWS", "From one window of a recording to the next (default: a window)");
  add("sample-rate", "HZ", "The rate that WAV files must have (default: the first one's)");
  add("columns", "A,B,C", "CSV columns to read, by name or by position from 1");
  add("label-column", "NAME", "The CSV column that holds the classes");
  add("classes", "A,B,C|FILE", "The classes in the order of the model's outputs");
}

void check_output(const fs::path& output, const std::vector<fs::path>& inputs) {
  std::error_code error;
  if (fs::is_directory(output, error)) refuse("{}: is a folder; name a file", output.string());
  const fs::path folder = output.parent_path();
  if (!folder.empty() && !fs::is_directory(folder, error)) {
    refuse("{}: cannot be written: there is no folder {}", output.string(), folder.string());
  }
  // A model beside the samples is not one of them.
  const bool may_be_sample = output.extension() != ".onnx";
  for (fs::path place = fs::canonical(output, error); place.has_relative_path();
       place = may_be_sample ? place.parent_path() : "") {
    for (const fs::path& input : inputs) {
      if (!fs::equivalent(place, input, error)) continue;
      refuse("{}: would overwrite what is read from {}; choose another name", output.string(),
             input.string());
    }
  }
}

void check_model_output(const fs::path& output, const std::vector<fs::path>& inputs) {
  check_output(output, inputs);
  std::error_code error;
  if (lower_case(output.extension().string()) != ".onnx" && !fs::is_other(output, error)) {
    refuse("{}: models are saved as ONNX, so end the name in .onnx", output.string());
  }
}

}  // namespace dunnock::cli
