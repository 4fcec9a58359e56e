#include "compiler/io/temporary_directory.h"
#include "compiler/io/tensors/results.h"
#include "tests/fuzz/readers.h"
#include "tests/io/fixture.h"

namespace diecast {
namespace {

using testing::ElementsAre;
using testing::Key;
using Tensors = TemporaryDirectoryTest;

const std::vector<float> kGrid = {-2, -1, 0, 1, 2, 3};

void expect_grid(const StoredTensor& tensor) {
  EXPECT_THAT(tensor.shape, ElementsAre(2, 3));
  EXPECT_EQ(get_values(tensor), kGrid) << tensor.dtype;
  std::vector<double> doubles(kGrid.size());
  tensor.read(doubles);
  EXPECT_THAT(doubles, testing::ElementsAreArray(kGrid));
}

TensorFile read_sample(const char* name) { return read_tensors(sample("tensors") / name); }

auto reading(const fs::path& path) {
  return [path] {
    for (const auto& [name, tensor] : read_tensors(path)) get_values(tensor);
  };
}

TEST_F(Tensors, ReadsEveryPytorchFormatAndExecutesNothing) {
  for (const char* file : {"stream_0.pth", "stream_1.pth", "stream_2.pth", "stream_4.pth", "stream_5.pth",
                           "zip_2.pt", "zip_deflated.ckpt"}) {
    SCOPED_TRACE(file);
    const TensorFile tensors = read_sample(file);
    EXPECT_THAT(tensors,
                ElementsAre(Key("history.0.7"), Key("model.brain"), Key("model.double"), Key("model.half"),
                            Key("model.parameter"), Key("model.plain"), Key("model.view")));
    for (const auto& [name, tensor] : tensors) expect_grid(tensor);
  }
  EXPECT_FALSE(fs::exists("executed"));
}

TEST_F(Tensors, ReadsEveryType) {
  for (const char* file : {"types.pt", "types.safetensors"}) {
    const TensorFile tensors = read_sample(file);
    EXPECT_EQ(tensors.size(), 10);
    EXPECT_EQ(tensors.at("bfloat16").dtype, "BF16");
    for (const auto& [name, tensor] : tensors) expect_grid(tensor);
  }
}

TEST_F(Tensors, NamesAModulesTensorsAsItsStateDictDoes) {
  const TensorFile tensors = read_sample("module.pt");
  EXPECT_THAT(tensors, ElementsAre(Key("0.bias"), Key("0.kept"), Key("0.weight"), Key("2.bias"),
                                   Key("2.kept"), Key("2.weight")));
  expect_grid(tensors.at("2.weight"));
}

TEST_F(Tensors, SurvivesCyclesAndNestedSharing) {
  const TensorFile tensors = read_sample("tangle.pth");
  EXPECT_LT(tensors.size(), 100);
  EXPECT_FALSE(tensors.contains("self.weight"));
  expect_grid(tensors.at("last"));
}

TEST_F(Tensors, ReadsNumpyFiles) {
  expect_grid(read_sample("fortran.npy").at(""));
  const TensorFile arrays = read_sample("arrays.npz");
  expect_grid(arrays.at("half"));
  expect_grid(arrays.at("int"));
  EXPECT_THAT([&] { get_values(arrays.at("words")); }, rejects("array 'words': has the type"));
}

TEST_F(Tensors, ReadsWhatItWrites) {
  std::vector<float> many(200'000);  // several chunks
  std::iota(many.begin(), many.end(), 0.0F);
  const FloatTensor tensors[] = {{"grid", {2, 3}, kGrid}, {"many", {200'000}, many}, {"none", {0, 4}, {}}};
  for (const char* file : {"out.safetensors", "out.npz"}) {
    write_results(file, tensors);
    const TensorFile read = read_tensors(file);
    expect_grid(read.at("grid"));
    EXPECT_EQ(get_values(read.at("many")), many);
    EXPECT_THAT(read.at("none").shape, ElementsAre(0, 4));
  }
  write_results("out.npy", {tensors, 1});
  expect_grid(read_tensors("out.npy").at(""));
  EXPECT_THAT([&] { write_results("out.npy", tensors); }, rejects("holds one array"));
}

TEST_F(Tensors, ResultsNameTheirRows) {
  const FloatTensor grid[] = {{"grid", {2, 3}, kGrid}};
  const std::string files[] = {"a/\"b\".jpg", "é.png"};
  write_results("out.safetensors", grid, files);
  EXPECT_THAT(contents("out.safetensors"),
              testing::HasSubstr(R"("files":"[\"a/\\\"b\\\".jpg\",\"é.png\"]")"));
  write_results("out.npz", grid, files);
  EXPECT_THAT(read_tensors("out.npz").at("files").shape, ElementsAre(2));
  write_results("out.npy", grid, files);
  EXPECT_EQ(contents("out.files.txt"), "a/\\x22b\\x22.jpg\né.png\n");
  write_results("out.npy", grid);
  EXPECT_FALSE(fs::exists("out.files.txt"));
  EXPECT_THAT([&] { write_results("out.csv", grid); }, rejects("unsupported output extension \".csv\""));
}

TEST_F(Tensors, OnlyAbandonedTemporaryDirectoriesAreRemoved) {
  const TemporaryDirectory in_use(".");
  put(in_use / "file", "needed");
  fs::create_directories(".diecast-killed/partial");
  fs::create_directories(".diecast-settings");
  const TemporaryDirectory next(fs::current_path());  // each path is cleaned once, and this is not "."
  EXPECT_FALSE(fs::exists(".diecast-killed"));
  EXPECT_TRUE(fs::exists(".diecast-settings"));
  EXPECT_EQ(contents(in_use / "file"), "needed");
}

TEST_F(Tensors, FindsTheCheckpointOfADirectory) {
  EXPECT_THAT(reading("."), rejects("holds no checkpoint"));
  fs::copy(sample("tensors/types.pt"), "a.bin");
  EXPECT_EQ(read_tensors(".").size(), 10);
  fs::copy(sample("tensors/module.pt"), "b.bin");
  EXPECT_THAT(reading("."), rejects("a.bin, b.bin"));

  const fs::path index = "pytorch_model.bin.index.json";
  put(index, R"({"weight_map": {"int8": "a.bin", "0.kept": "b.bin"}})");
  EXPECT_THAT(read_tensors("."), ElementsAre(Key("0.kept"), Key("int8")));
  EXPECT_THAT(reading(put(index, R"({"weight_map": {"x": "a.bin"}})")), rejects("'x' is not in its shard"));
  EXPECT_THAT(reading(put(index, R"({"weight_map": {"x": "c.bin"}})")), rejects("shard 'c.bin'"));
  EXPECT_THAT(reading(put(index, "[1]")), rejects("weight_map"));
}

TEST_F(Tensors, ShardsOfDistributedTrainingAreNamed) {
  for (const char* directory : {"fsdp/optimizer_0", "fsdp/pytorch_model_fsdp_0", "zero/step1", "zero/step2"})
    fs::create_directories(directory);
  put("fsdp/optimizer_0/__0_0.distcp", "shard");
  const std::string fsdp_command = "dcp_to_torch " + fs::absolute("fsdp/pytorch_model_fsdp_0").string();
  EXPECT_THAT(reading(put("fsdp/pytorch_model_fsdp_0/__0_0.distcp", "shard")), rejects(fsdp_command));
  for (const char* name : {".metadata", "meta.pt"})
    put(fs::path("fsdp/pytorch_model_fsdp_0") / name, "state");
  EXPECT_THAT(reading("fsdp/pytorch_model_fsdp_0"), rejects(fsdp_command));
  EXPECT_THAT(reading("fsdp"), rejects(fsdp_command));

  put("zero/latest", "step2");
  put("zero/step1/zero_pp_rank_0_mp_rank_00_model_states.pt", "shard");
  put("zero/step2/bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt", "shard");
  fs::copy(sample("tensors/types.pt"), "zero/step2/mp_rank_00_model_states.pt");
  EXPECT_THAT(reading("zero"), rejects("consolidated --tag step2"));
  EXPECT_THAT(reading("zero/step1"), rejects("consolidated --tag step1"));
  EXPECT_THAT(reading("zero/step2"), rejects("zero_to_fp32.py"));
  EXPECT_EQ(read_tensors("zero/step2/mp_rank_00_model_states.pt").size(), 10);
}

TEST_F(Tensors, CallsAFailedDownloadWhatItIs) {
  EXPECT_THAT(reading("absent"), rejects("absent: cannot be opened"));
  EXPECT_THAT(reading(put("file", "")), rejects("empty"));
  EXPECT_THAT(reading(put("file", "version https://git-lfs.github.com/spec/v1\n")), rejects("LFS"));
  EXPECT_THAT(reading(put("file", "\n<!DOCTYPE html><html>")), rejects("web page"));
  EXPECT_THAT(reading(put("file", "some text")), rejects("is not a safetensors"));
  for (const auto& file : fs::directory_iterator(sample("tensors"))) {
    const std::string complete = contents(file);
    for (const std::size_t size : {std::size_t{40}, complete.size() / 2, complete.size() - 1}) {
      EXPECT_THAT(reading(put("file", complete.substr(0, size))), rejects("truncated")) << file << size;
    }
  }
}

TEST_F(Tensors, DetectsACorruptZipMember) {
  std::string bytes = contents(sample("tensors/types.pt"));
  bytes.at(bytes.find(std::string_view(reinterpret_cast<const char*>(kGrid.data()), 24))) ^= 1;
  EXPECT_THAT(reading(put("file", bytes)), rejects("is corrupt"));
}

TEST_F(Tensors, ReplaysTheFuzzersSeeds) {
  const std::pair<const char*, int (*)(std::string_view)> seeds[] = {
      {"tensors/stream_0.pth", fuzz_pickle}, {"tensors/stream_5.pth", fuzz_pickle},
      {"tensors/tangle.pth", fuzz_pickle},   {"pickles/training_state.pkl", fuzz_pickle},
      {"pickles/module.pkl", fuzz_pickle},   {"tensors/types.safetensors", fuzz_safetensors},
      {"tensors/fortran.npy", fuzz_npy}};
  for (const auto& [file, target] : seeds) {
    std::string bytes = contents(sample(file));
    EXPECT_GT(target(bytes), 0) << file;
    for (std::size_t at = 0; at < bytes.size(); ++at) {
      const char flip = static_cast<char>(1 << at % 8);
      bytes[at] = static_cast<char>(bytes[at] ^ flip);
      EXPECT_NO_THROW(target(bytes)) << file << " at " << at;
      bytes[at] = static_cast<char>(bytes[at] ^ flip);
    }
  }
}

TEST_F(Tensors, AFailedWriteLeavesTheEarlierFile) {
  put("file", "earlier");
  const auto give_up = [](std::ostream& stream) {
    stream << "half";
    reject("gave up");
  };
  EXPECT_THAT([&] { write_atomically("file", give_up); }, rejects("gave up"));
  EXPECT_EQ(contents("file"), "earlier");
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 1);
  EXPECT_THAT([] { write_atomically("absent/file", [](std::ostream&) {}); },
              rejects("absent/file: cannot be written"));
  EXPECT_THAT([] { read_text("file", 3); }, rejects("over 3 bytes"));
  EXPECT_THAT([] { read_text(".", 3); }, rejects("cannot be read"));
}

}  // namespace
}  // namespace diecast
