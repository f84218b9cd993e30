#pragma once

#include <map>
#include <string>
#include <string_view>

#include "dunnock/tensor.h"

namespace dunnock {

/// NumPy's .npy format. Any byte order and element order is read; float64 becomes float32, and an
/// integer type that no tensor holds becomes int32 or int64.
Tensor read_npy(std::string_view bytes);
std::string write_npy(const Tensor& tensor);

/// NumPy's .npz format: a zip archive of NAME.npy files. The same tensors give the same bytes.
std::map<std::string, Tensor> read_npz(std::string_view bytes);
std::string write_npz(const std::map<std::string, Tensor>& tensors);

}  // namespace dunnock
