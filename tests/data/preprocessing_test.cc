#include "tests/data/support.h"

namespace dunnock::testing {
namespace {

TEST(Preprocessing, SurvivesAModelsMetadata) {
  const Preprocessing all{.mean = {0.1F, -2, 1e-8F},
                          .std = {127.5},
                          .only_for_pixels = true,
                          .resize = Resize::kSquash,
                          .resize_to = 146,
                          .bgr = false,
                          .layout = ChannelOrder::kLast,
                          .raw = RawFormat{DType::kInt8, 0.584703F, 83},
                          .hop = 13,
                          .columns = {"x", "3"},
                          .label_column = "a,b",
                          .classes = {"tench, Tinca", "50%2c", "caf\xe9\n", " \u732b "}};
  std::map<std::string, std::string> metadata = {{"author", "someone"}};
  all.store_in(metadata);
  EXPECT_EQ(Preprocessing::from_metadata(metadata), all);
  Preprocessing().store_in(metadata);
  EXPECT_EQ(metadata.size(), 1);
}

TEST(Preprocessing, FlagsOverrideOnlyWhatTheySay) {
  const Preprocessing stored{
      .mean = {1}, .std = {2}, .only_for_pixels = true, .resize_to = 9, .bgr = true};
  EXPECT_EQ(Preprocessing().over(stored), stored);
  const Preprocessing merged =
      Preprocessing{.std = {3}, .resize = Resize::kNone, .bgr = false}.over(stored);
  EXPECT_EQ(to_string(merged), "--mean 1 --std 3 --resize none --rgb");
  EXPECT_FALSE(merged.only_for_pixels);
}

TEST(Preprocessing, RefusesTextThatDoesNotParse) {
  const std::pair<const char*, const char*> cases[] = {
      {"mean", "1,,2"},    {"std", "nan"},      {"resize", "fit"},     {"hop", "0"},
      {"raw", "int8:0.5"}, {"raw", "int8:0:0"}, {"raw", "int8:1:200"}, {"raw", "float32:1:0"},
      {"classes", "a,,b"}, {"colour", "red"}};
  for (const auto& [name, text] : cases)
    EXPECT_THROW(Preprocessing().set(name, text), Error) << text;
}

}  // namespace
}  // namespace dunnock::testing
