#include "core/random.h"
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

// The sanitizers make this a test of memory safety too.
TEST(Damage, GivesSamplesOrARefusal) {
  const Tensor x(DType::kFloat32, {3, 2, 2});
  const std::pair<const char*, std::string> files[] = {
      {"a.npy", write_npy(x)},
      {"a.npz", write_npz({{"x", x}, {"y", Tensor(DType::kInt64, {3})}})},
      {"a.csv", "Title\n\"a\";b;c;d;label\n1,5;2;3;4;\"x\"\"y\"\n1.000;2;3;4;z\n"},
      {"a.pgm", "P5 4 2 255\n12345678"}};
  const Scratch scratch;
  Random random(1);
  for (const auto& [name, whole] : files) {
    int refusals = 0;
    for (int trial = 0; trial < 150; ++trial) {
      std::string bytes = whole;
      const auto anywhere = [&] { return random.integer(0, std::ssize(bytes) - 1); };
      if (trial > 0)
        bytes[anywhere()] =
            random.chance(0.5) ? whole[anywhere()] : static_cast<char>(random.next());
      if (trial % 4 == 1) bytes.resize(anywhere());
      try {
        const Samples samples(Dataset::open(scratch.write(name, bytes)), float_input({1, 1, 2, 2}),
                              {.std = {1}, .layout = ChannelOrder::kFirst});
        EXPECT_EQ(values_in(samples).size(), 4 * samples.size());
      } catch (const Error& error) {
        ASSERT_GT(trial, 0) << error.what();
        ++refusals;
      }
    }
    EXPECT_GT(refusals, 15) << name;
  }
}

}  // namespace
}  // namespace dunnock::testing
