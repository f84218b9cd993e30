#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace dunnock::data {

/// The counted labels, sorted: by value if all are whole numbers, else by their bytes in NFC. Of
/// labels that differ only in letter case or Unicode form, the commonest spelling stands for all.
std::vector<std::string> sorted_classes(const std::map<std::string, int64_t>& counts);

/// For each of the data's classes, the index of the model's output that scores it. `names` are the
/// outputs' names, if they are known. Refuses a class that has no output.
std::vector<int> outputs_of_classes(const std::vector<std::string>& classes,
                                    const std::vector<std::string>& names, int64_t output_count);

}  // namespace dunnock::data
