// Loads a saved model, runs it on numbers from standard input, and prints its output.

#include <dunnock/dunnock.h>

#include <iomanip>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: run_model MODEL.onnx < NUMBERS\n";
    return 2;
  }
  const dunnock::Model model = dunnock::Model::load(argv[1]);
  dunnock::Tensor input(dunnock::DType::kFloat32, model.inputs().at(0).shape);
  for (float& value : input.values<float>()) {
    if (std::cin >> value) continue;
    std::cerr << "the model takes " << input.size() << " numbers\n";
    return 2;
  }
  const dunnock::Tensor output = model.run(input);
  for (const float value : output.values<float>())
    std::cout << std::setprecision(9) << value << "\n";
} catch (const dunnock::Error& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
