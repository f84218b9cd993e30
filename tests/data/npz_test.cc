#include "data/npz.h"
#include "tests/data/support.h"

namespace dunnock::testing {
namespace {

TEST(Npz, KeepsEveryTypeAndName) {
  std::map<std::string, Tensor> tensors = {{"/a/../b:0", Tensor(DType::kFloat32, {})},
                                           {"\u732b", Tensor(DType::kInt8, {0, 3})}};
  for (int type = 0; type <= static_cast<int>(DType::kBool); ++type) {
    Tensor tensor(static_cast<DType>(type), {2, 3});
    for (int i = 0; i < 6; ++i) tensor.set(i, 20 * i);
    tensors[std::string(name_of(tensor.dtype()))] = tensor;
  }
  EXPECT_EQ(read_npz(write_npz(tensors)), tensors);
}

TEST(Npz, AChangedElementFailsTheChecksum) {
  const std::map<std::string, Tensor> tensors = {
      {"x", Tensor({4}, std::vector<uint8_t>{'d', 'a', 't', 'a'})}};
  std::string file = write_npz(tensors);
  file[file.find("data")] = 'D';
  expect_refusal("CRC", [&] { read_npz(file); });
}

}  // namespace
}  // namespace dunnock::testing
