// Flags and checks that several commands share.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "cli/flags.h"
#include "dunnock/loss.h"
#include "dunnock/model.h"

namespace dunnock::cli {

/// The MODEL argument, with --shape and --dim.
void declare_model(Flags& flags, std::filesystem::path& path, InputSizes& sizes);
void declare_dim(Flags& flags, InputSizes& sizes);
/// Takes the value of --shape.
void add_shape(const std::string& text, InputSizes& sizes);
/// "1,3,224,224", "1x3x224x224" or "[1, 3, 224, 224]".
Shape parse_shape(std::string text);
void declare_isa(Flags& flags, std::optional<Isa>& isa);
void declare_threads(Flags& flags, int& threads, const std::string& help);
void declare_loss(Flags& flags, Loss& loss);
/// --mean, --resize, --classes and the rest, under a heading of their own. Declare them last.
void declare_preprocessing(Flags& flags, Preprocessing& preprocessing);

/// Refuses, before any work is done, an output file that cannot be written or that would replace
/// one of `inputs` or a file inside one. Empty paths among the inputs are passed over.
void check_output(const std::filesystem::path& output,
                  const std::vector<std::filesystem::path>& inputs);
/// Also refuses a name that does not end in .onnx.
void check_model_output(const std::filesystem::path& output,
                        const std::vector<std::filesystem::path>& inputs);

}  // namespace dunnock::cli
