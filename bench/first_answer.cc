// The least that a program does to get one answer from ONNX Runtime, for a model of float inputs.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int /*count*/, char** arguments) {
  const Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(environment, arguments[1], options);

  Ort::AllocatorWithDefaultOptions allocator;
  std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  for (int64_t& size : shape) size = std::max<int64_t>(size, 1);
  Ort::Value input = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  std::fill_n(input.GetTensorMutableData<float>(),
              input.GetTensorTypeAndShapeInfo().GetElementCount(), 0.0F);

  const char* input_name = session.GetInputNameAllocated(0, allocator).release();
  const char* output_name = session.GetOutputNameAllocated(0, allocator).release();
  const auto outputs = session.Run(Ort::RunOptions(), &input_name, &input, 1, &output_name, 1);
  std::printf("%g\n", outputs[0].GetTensorData<float>()[0]);
  std::fflush(stdout);
  // Taking the session apart is no part of the first answer.
  std::_Exit(0);
}
