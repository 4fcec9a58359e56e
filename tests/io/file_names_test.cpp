#include "compiler/io/file_names.h"

#include <gtest/gtest.h>

namespace diecast {
namespace {

TEST(FileNames, TableCellsStayTextAndDistinct) {
  EXPECT_EQ(escape_file_name("é/猫 a-b=c.png"), "é/猫 a-b=c.png");
  EXPECT_EQ(escape_file_name("=1+1"), R"(\x3d1+1)");
  EXPECT_EQ(escape_file_name("\"g\th\ni\r"), R"(\x22g\x09h\x0ai\x0d)");
  EXPECT_EQ(escape_file_name("caf\xe9"), R"(caf\xe9)");
  EXPECT_EQ(escape_file_name(R"(caf\xe9)"), R"(caf\x5cxe9)");
  EXPECT_EQ(escape_file_name("\u2028"), R"(\xe2\x80\xa8)");
}

TEST(FileNames, JsonHasPythonsSurrogateEscapes) {
  EXPECT_EQ(quote_as_json("é\"\\\n\xe9"), R"("é\"\\\u000a\udce9")");
  EXPECT_EQ(quote_as_json("\xed\xb3\xa9"), R"("\udced\udcb3\udca9")");
}

TEST(FileNames, ShellArgumentsAreQuoted) {
  EXPECT_EQ(quote_for_shell("runs/step-1"), "runs/step-1");
  EXPECT_EQ(quote_for_shell("it's $HOME"), R"('it'\''s $HOME')");
}

}  // namespace
}  // namespace diecast
