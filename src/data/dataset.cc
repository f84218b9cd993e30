#include "data/dataset.h"

#include "core/text.h"

namespace dunnock {

Dataset Dataset::open(const std::filesystem::path& path) {
  return Dataset(std::make_shared<Contents>(Contents{path, data::list_labelled(path)}));
}

Dataset Dataset::unlabelled(const std::vector<std::filesystem::path>& paths) {
  auto contents = std::make_shared<Contents>();
  contents->name = listed({paths.begin(), paths.end()}, 3);
  data::Listing& all = contents->listing;
  for (const std::filesystem::path& path : paths) {
    const data::Listing listing = data::list_unlabelled(path);
    all.files.insert(all.files.end(), listing.files.begin(), listing.files.end());
    all.notes.insert(all.notes.end(), listing.notes.begin(), listing.notes.end());
  }
  contents->is_list_of_files = all.files.size() == paths.size();
  return Dataset(std::move(contents));
}

Dataset Dataset::from_tensors(Tensor x, std::optional<Tensor> y) {
  std::map<std::string, Tensor> tensors;
  tensors["x"] = std::move(x);
  if (y) tensors["y"] = std::move(*y);
  return from_tensors(std::move(tensors));
}

Dataset Dataset::from_tensors(std::map<std::string, Tensor> tensors) {
  auto arrays = std::make_shared<std::map<std::string, data::Array>>();
  for (auto& entry : tensors)
    (*arrays)[entry.first] = data::Array::from_tensor(std::move(entry.second));
  const data::File file{.name = "the data", .kind = data::FileKind::kNpz, .arrays = arrays};
  return Dataset(std::make_shared<Contents>(Contents{file.name, {{file}}}));
}

}  // namespace dunnock
