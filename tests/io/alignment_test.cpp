#include "compiler/io/sequences/alignment.h"

#include "tests/io/fixture.h"

namespace diecast {
namespace {

using testing::ElementsAre;

class Alignments : public TemporaryDirectoryTest {
 protected:
  static Alignment parse_text(const std::string& text, const char* name = "pair.a3m",
                              const AlignmentLimits& limits = {100, 100}) {
    return read_alignment(put(name, text), {}, limits);
  }

  static std::string decode_letters(const Alignment& alignment) {
    std::string text;
    for (const std::uint8_t letter : alignment.letters) text.push_back("ARNDCQEGHILKMFPSTWYV-"[letter]);
    return text;
  }

  static void expect_rejection(const std::string& text, const char* message, const char* name = "pair.a3m") {
    EXPECT_THAT([&] { parse_text(text, name); }, rejects(message)) << text;
  }
};

TEST_F(Alignments, ChainHeaderMayHaveSpaces) {
  for (const std::string header : {"#2,3\t1,1", "#2, 3", "# 2 , 3  1, 1", "#name\n#2,3", "#2,3 a complex"})
    EXPECT_THAT(parse_text(header + "\n>query\nMKVLA\n").chains, ElementsAre(2, 3)) << header;
}

TEST_F(Alignments, MalformedChainHeaderIsRejected) {
  for (const std::string header : {"#2;3", "#2,3,", "#2,x", "#2,3\t1", "#2+3", "#chains: 2 and 3", "#5,0"})
    expect_rejection(header + "\n>query\nMKVLA\n", "pair.a3m:1: malformed chain header");
  expect_rejection("#2,3\n#3,2\n>query\nMKVLA\n", "pair.a3m:2: this chain header differs");
  expect_rejection(">query\nMKVLA\n>hit\n#2,3\nMKVLA\n", "pair.a3m:4: a chain header must precede the query");
}

TEST_F(Alignments, NumericNameIsNotAChainHeader) {
  for (const std::string comment : {"#101", "#101 kinase", "#1abc_A", "#5\t1"})
    EXPECT_THAT(parse_text(comment + "\n>#101\nMKVLA\n").chains, ElementsAre(5)) << comment;
}

TEST_F(Alignments, HomoOligomerRunsOnceItsCopiesAreWrittenOut) {
  expect_rejection("#3\t2\n>query\nMKV\n", "repeat its columns in every row, so that the chains are 3,3");
  EXPECT_THAT(parse_text("#3\t2\n>query\nMKVMKV\n").chains, ElementsAre(3, 3));
  expect_rejection("#2,1\t2,1\n>query\nMKV\n", "change this line to #2,1 to run one copy of each");
}

TEST_F(Alignments, UnpairedLayoutGetsTheCompleteQuery) {
  const std::string text = "#2,2\t1,1\n>101\nMK--\n>hit\nM---\n>102\n--VL\n";
  EXPECT_EQ(decode_letters(parse_text(text)), "MKVLMK--M-----VL");
  EXPECT_EQ(decode_letters(parse_text(text, "pair.a3m", {2, 100})), "MKVLMK--");
  expect_rejection("#2,2\n>101\nMK--\n", "pair.a3m:2: chain 2 has only gaps");
  expect_rejection("#2,2\n>101\nMK--\n>hit\nMRVL\n", "line 4 is not that chain's unpaired query");
}

TEST_F(Alignments, FormatsAgreeOnInsertions) {
  const std::pair<const char*, const char*> files[] = {
      {"a.a3m", ">q\nMKV\n>h\nMaa-L\n"},     {"a.a2m", ">q\nM..KV\n>h\nMaa-L\n"},
      {"a.fasta", ">q\nM--KV\n>h\nMAA-L\n"}, {"a.FA", ">q\rm--kv\r>h\rmaa-l"},
      {"a.afa", ">q\nM..KV\n>h\nMaa-L\n"},   {"a3m.fasta", ">q\nMKV\n>h\nMaa-L\n"}};
  for (const auto& [name, text] : files) EXPECT_EQ(decode_letters(parse_text(text, name)), "MKVM-L") << name;
  expect_rejection(">q\nMKV\n>h\nMK\n", "a.fasta:3: this sequence has 2 columns", "a.fasta");
  expect_rejection(">q\nMkV\n", "mixes upper and lower case", "a.fasta");
}

TEST_F(Alignments, LimitsBoundTheStoredLetters) {
  const std::string text = ">q\nMK\n>a\nMR\n>b\nML\n";
  const Alignment truncated = parse_text(text, "a.a3m", {2, 2}),
                  over_limit = parse_text(text, "a.a3m", {3, 1});
  EXPECT_EQ(decode_letters(truncated), "MKMR");
  EXPECT_EQ(truncated.dropped_sequences, 1);
  EXPECT_EQ(over_limit.residues, 2);
  EXPECT_TRUE(over_limit.letters.empty());
  expect_rejection(">q\n" + std::string((1 << 20) + 1, 'A'), "exceeds the limit of 1048576 columns");
  fs::resize_file(put("huge.a3m", text), (1 << 30) + 1);
  EXPECT_THAT([] { read_alignment("huge.a3m", {}, {1, 1}); }, rejects("over 1 GiB"));
}

}  // namespace
}  // namespace diecast
