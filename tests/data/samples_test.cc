#include <numeric>
#include <set>

#include "data/classes.h"
#include "tests/data/support.h"

namespace dunnock::testing {
namespace {

using Names = std::vector<std::string>;

/// Sample i has the value i.
Samples numbered(const std::vector<int32_t>& labels) {
  std::vector<float> values(labels.size());
  std::iota(values.begin(), values.end(), 0);
  const int64_t count = std::ssize(labels);
  return {Dataset::from_tensors(Tensor({count, 1}, values), Tensor({count}, labels)),
          float_input({1, 1}),
          {}};
}

std::vector<int> class_sizes(const Samples& samples) {
  std::vector<int> sizes(samples.classes().size());
  for (int64_t i = 0; i < samples.size(); ++i) ++sizes[samples.label(i)];
  return sizes;
}

TEST(Samples, AHoldOutIsStratifiedDisjointAndSeeded) {
  std::vector<int32_t> labels(100);
  std::fill_n(labels.begin(), 40, 1);
  std::fill_n(labels.begin(), 10, 2);
  const Samples all = numbered(labels);
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const Split split = all.split(seed);
    EXPECT_TRUE(split.is_held_out);
    EXPECT_EQ(class_sizes(split.score), (std::vector{12, 6, 2}));
    std::vector<float> both = values_in(split.fit);
    for (const float value : values_in(split.score)) both.push_back(value);
    std::ranges::sort(both);
    EXPECT_EQ(both, values_in(all));
    EXPECT_EQ(values_in(all.split(seed).score), values_in(split.score));
    EXPECT_NE(values_in(all.split(seed + 1).score), values_in(split.score));
    EXPECT_EQ(class_sizes(all.choose(10, seed)), (std::vector{6, 3, 1}));
  }
}

TEST(Samples, ClassesOfOneSampleTakeTurns) {
  std::vector<int32_t> labels(50);
  std::iota(labels.begin(), labels.end(), 0);
  EXPECT_EQ(numbered(labels).split().score.size(), 10);
  EXPECT_EQ(numbered({0}).split().fit.size(), 1);
  EXPECT_EQ(numbered({0}).split().score.size(), 0);
}

TEST(Samples, WindowsOfARecordingStayTogether) {
  const Scratch scratch;
  for (const std::string digit : {"0", "1", "2", "3", "4"}) {
    std::string rows;
    for (int i = 0; i < 9; ++i) rows += digit + "\n";
    scratch.write("walk/" + digit + ".csv", rows);
  }
  const Split split =
      Samples(Dataset::open(scratch.path()), float_input({1, 3, 1}), {.hop = 1}).split();
  const std::vector<float> held = values_in(split.score);
  ASSERT_EQ(split.score.size(), 7);
  EXPECT_EQ(std::set(held.begin(), held.end()).size(), 1);
  EXPECT_EQ(std::ranges::count(values_in(split.fit), held[0]), 0);
}

TEST(Samples, FoldersGiveSplitsAndClasses) {
  struct Case {
    Names files;
    Names classes;
    int64_t tested;
  };
  const Case cases[] = {
      {{"a", "b"}, {}, 2},
      {{"set/photos/a", "set/photos/b"}, {}, 2},
      {{"dog/a", "cat/deep/b"}, {"cat", "dog"}, 2},
      {{"bus/a", "train/b"}, {"bus", "train"}, 2},
      {{"set/test/cat/a"}, {"cat"}, 1},
      {{"v1/set/TRAIN/cat/a", "v1/set/val/dog/b"}, {"cat", "dog"}, 1},
      {{"train/cat/a", "val/owl/b", "val/owl/c", "test/dog/d"}, {"cat", "dog"}, 1},
      {{"train/images/cat/a", "test/images/dog/b"}, {"cat", "dog"}, 1},
      {{"train/cat/a", "train/dog/b", "test/c", "test/d", "test/e"}, {"cat", "dog"}, 2},
      {{"test/train/cat/a", "test/test/dog/b"}, {"cat", "dog"}, 1},
      {{"train/a", "train/b", "test/c"}, {}, 1},
      {{"train", "test"}, {}, 1},
      {{"10/a", "9/b"}, {"9", "10"}, 2},
  };
  for (const Case& entry : cases) {
    SCOPED_TRACE(entry.files[0]);
    const Scratch scratch;
    for (const std::string& file : entry.files) scratch.write(file + ".csv", "1\n");
    std::filesystem::create_directory_symlink(scratch.path(), scratch.path() / "loop");
    const Samples samples(Dataset::open(scratch.path()), float_input({1, 1}), {});
    EXPECT_EQ(samples.classes(), entry.classes);
    EXPECT_EQ(samples.test().size(), entry.tested);
  }
}

TEST(Samples, AQuantizedInputTakesRealsOrItsOwnCodes) {
  const std::vector<TensorInfo> input = {{"in", DType::kInt8, {1, 3}, 0.5, 10}};
  const auto fed = [&](const Tensor& x) {
    return Samples(Dataset::from_tensors(x), input, {}).read(0)[0];
  };
  const Tensor codes({1, 3}, std::vector<int8_t>{12, 8, 127});
  EXPECT_EQ(fed(Tensor({3}, std::vector<float>{1.25, -1, 900})), codes);
  EXPECT_EQ(fed(codes), codes);
  expect_refusal("--std", [&] { fed(Tensor({3}, std::vector<int64_t>{12, 8, 127})); });
}

TEST(Samples, ImagesBecomeTheCodesOfAQuantizedInput) {
  const Scratch scratch;
  const Dataset image = Dataset::open(scratch.write("a.pgm", "P5 2 2 255\n\x01\x7f\x80\xff"));
  const std::vector<TensorInfo> input = {{"in", DType::kInt8, {1, 2, 2, 1}, 1.0F / 255, -128}};
  EXPECT_EQ(Samples(image, input, {.std = {255}}).read(0)[0],
            Tensor({1, 2, 2, 1}, std::vector<int8_t>{-127, -1, 0, 127}));
  expect_refusal("--mean 0 --std 255 ", [&] { return Samples(image, input, {}); });
  expect_refusal("only 2 codes", [&] { return Samples(image, input, {.std = {1}}); });
}

TEST(Classes, MeetTheOutputsByNameIndexOrOrder) {
  using data::outputs_of_classes;
  EXPECT_EQ(outputs_of_classes({"a", "b"}, {}, 2), (std::vector{0, 1}));
  EXPECT_EQ(outputs_of_classes({"1", "2"}, {}, 2), (std::vector{0, 1}));
  EXPECT_EQ(outputs_of_classes({"3", "7"}, {}, 10), (std::vector{3, 7}));
  EXPECT_EQ(outputs_of_classes({"0", "1"}, {"1", "0"}, 2), (std::vector{1, 0}));
  EXPECT_EQ(outputs_of_classes({"00_Go", "sea_lion"}, {"Sea lion", "up", "go"}, 3),
            (std::vector{2, 0}));
  EXPECT_EQ(outputs_of_classes({"n02", "tench"}, {"n01 tench", "n02 crane"}, 2),
            (std::vector{1, 0}));
  expect_refusal("several", [] { outputs_of_classes({"crane"}, {"n1 crane", "n2 crane"}, 2); });
  expect_refusal("lacks: lion", [] { outputs_of_classes({"lion"}, {"sea lion", "cat"}, 2); });
  expect_refusal("background", [] { outputs_of_classes({"a", "b"}, {}, 3); });
}

}  // namespace
}  // namespace dunnock::testing
