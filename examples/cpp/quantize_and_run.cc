// Quantizes a model on a data set, saves it, loads it again and classifies one sample.

#include <dunnock/dunnock.h>

#include <algorithm>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: quantize_and_run MODEL DATA OUT.onnx\n";
    return 2;
  }
  const dunnock::Dataset data = dunnock::Dataset::open(argv[2]);
  const auto [small, report] = dunnock::quantize(dunnock::Model::load(argv[1]), data);
  small.save(argv[3]);
  std::cout << report.bytes_before << " bytes became " << report.bytes_after << "\n";

  const dunnock::Model model = dunnock::Model::load(argv[3]);
  const dunnock::Tensor output = model.run(dunnock::samples_for(model, data).read(0)[0]);
  const std::span<const float> scores = output.values<float>();
  std::cout << "the first sample is of class " << std::ranges::max_element(scores) - scores.begin()
            << "\n";
} catch (const dunnock::Error& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
