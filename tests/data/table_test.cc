#include "tests/data/support.h"

namespace dunnock::testing {
namespace {

Samples read_table(std::string_view text, const Preprocessing& settings = {},
                   Shape input = {1, 2}) {
  const Scratch scratch;
  return {Dataset::open(scratch.write("table.csv", text)), float_input(std::move(input)), settings};
}

TEST(Table, ReadsTheSameHoweverItWasSaved) {
  for (const char* text : {
           "a,b,label\n1.5,-2000,cat\n3,4,dog\n5,6,cat\n",
           "1.5,-2e3,cat\n3,4,dog\n+5,6,cat",
           "\ufeffLabel;a;b\r\ncat;1,5;-2.000\r\ndog;3;4\r\nCAT;5;6\r\n;;\r\n",
           "sep=;\ra;b;kind\r1,5;\u22122 000;cat\r3;4;dog\r5;6;cat\r",
           "Pets, 2024\n\na\tb\tkind\ncm\tg\t\n1.5\t-2,000\tcat\n\n3\t4\tdog\n5\t6\tcat\n",
           "Pets,,,\n\"a\",\"b\",\"kind\",\n\"1.5\",\"-2,000\", cat ,\n3,4,\"dog\",\n5,6,cat,\n",
           "# by hand\n  1.5  -2000 cat\n  3    4     dog\n# more\n  5 6 cat\n",
           "Time (s),a,b,kind\n0,1.5,-2000,cat\n1,3,4,dog\n2,5,6,cat\n",
           ",0,1,kind\n0,1.5,-2000,cat\n1,3,4,dog\n2,5,6,cat\n",
           "day,a,b,kind,note\n1 May,1.5,-2000,cat,\"x,\ny\"\n2 May,3,4,dog,\n3 May,5,6,cat,\n",
       }) {
    SCOPED_TRACE(text);
    const Samples samples = read_table(text);
    EXPECT_EQ(values_in(samples), (std::vector<float>{1.5, -2000, 3, 4, 5, 6}));
    ASSERT_EQ(samples.classes(), (std::vector<std::string>{"cat", "dog"}));
    EXPECT_EQ((std::vector{samples.label(0), samples.label(1), samples.label(2)}),
              (std::vector{0, 1, 0}));
  }
}

TEST(Table, NamesWhatIsWrongOrUnclear) {
  const std::pair<const char*, const char*> cases[] = {
      {"a,b\n1,2\n3,\n5,6\n", "line 3, column b: the cell is empty"},
      {"a,b\n#N/A,2\n3,4\n5,6\n", "line 2, column a: '#N/A'"},
      {"n/a,2\n3,4\n5,6\n", "line 1, column 1: 'n/a'"},
      {"a,b\n1,2\n3,nan\n", "not a finite number"},
      {"a;b\n1,234;5\n6;7\n", "decimals or thousands"},
      {"a;b\n1,5;2\n2.5;3\n", "another decimal mark"},
      {"a,b\n1,2\n1,5,2\n3,4\n", "line 3 has 3 cells"},
      {"speed,a,b\n0,1,2\n", "--columns"},
      {"a,b\n", "no rows"},
      {"", "no rows"},
  };
  for (const auto& entry : cases) expect_refusal(entry.second, [&] { read_table(entry.first); });
}

TEST(Table, ColumnsGoByNameOrPosition) {
  const Samples samples =
      read_table("t,A,b,y\n0,1,2,10.0\n1,3,4,9\n", {.columns = {"b", "2"}, .label_column = "Y"});
  EXPECT_EQ(values_in(samples), (std::vector<float>{2, 1, 4, 3}));
  EXPECT_EQ(samples.classes(), (std::vector<std::string>{"9", "10"}));
}

TEST(Table, LaterFilesAreReadByTheFirstOnesNames) {
  const Scratch scratch;
  scratch.write("1.csv", "a,b\n1,2\n");
  scratch.write("2.csv", "B,A\n4,3\n");
  scratch.write("3.csv", "5,6\n");
  const Samples samples(Dataset::open(scratch.path()), float_input({1, 2}), {});
  EXPECT_EQ(values_in(samples), (std::vector<float>{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(samples.preprocessing().columns, (std::vector<std::string>{"a", "b"}));
}

TEST(Table, NoWindowSpansTwoLabels) {
  const Samples samples = read_table("v,label\n1,a\n2,a\n3,a\n4,b\n5,b\n", {.hop = 1}, {1, 2, 1});
  EXPECT_EQ(values_in(samples), (std::vector<float>{1, 2, 2, 3, 4, 5}));
  EXPECT_EQ(samples.label(2), 1);
}

}  // namespace
}  // namespace dunnock::testing
