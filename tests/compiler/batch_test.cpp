#include "compiler/analysis/mismatch.h"
#include "compiler/io/temporary_directory.h"
#include "compiler/io/tensors/results.h"
#include "compiler/weights/seeded.h"
#include "tests/compiler/support.h"

namespace diecast {
namespace {

auto make_reader(const Json& description, const std::map<std::string, Dims>& shapes, float value = 1) {
  return [=] {
    const TemporaryDirectory directory;
    const std::vector<float> values(10'000, value);
    std::vector<FloatTensor> tensors;
    for (const auto& [name, shape] : shapes)
      tensors.push_back({name, shape, std::span(values).first(count_elements(shape))});
    write_results(directory / "input.npz", tensors);
    return read_batch(compiled(description), directory / "input.npz");
  };
}

std::map<std::string, Dims> make_protein(int64_t templates, int64_t residues) {
  return {{"t1d", {1, templates, residues, 3}},
          {"t2d", {1, templates, residues, residues, 10}},
          {"idx", {1, residues}}};
}

TEST(Batch, SaysWhichSetWouldFitAnInput) {
  EXPECT_THAT(make_reader(make_small_vit(), {{"image", {2, 3, 12, 16}}}),
              is_rejected_with("add --set batch=2 --set 'image_size=[12,16]'"));
  EXPECT_THAT(make_reader(make_small_vit(), {{"image", {3, 12, 12}}}), is_rejected_with("add a batch axis"));
  EXPECT_THAT(make_reader(make_small_vit(), {{"image", {1, 12, 12, 3}}}),
              is_rejected_with("move the channels"));
  EXPECT_THAT(make_reader(make_small_vit(), {{"image", {1, 3, 12, 12}}}, NAN),
              is_rejected_with("image has nan at element 0"));
  EXPECT_THAT(make_reader(make_small_template(), {{"t1d", {1, 2, 3, 3}}}),
              is_rejected_with("no tensor \"t2d\""));
}

TEST(Batch, NamesTheDimensionTheBoundAndTheFix) {
  EXPECT_EQ(make_reader(make_small_template(), make_protein(2, 5))().dynamic_dims.at("residues"), 5);
  EXPECT_THAT(
      make_reader(make_small_template(), make_protein(2, 10)),
      is_rejected_with(R"(10 residues, over the bound of 9; to fit it, add --set 'residues={"max":10}')"));
  EXPECT_THAT(make_reader(make_small_template(), make_protein(0, 5)),
              is_rejected_with("pass one all-zero template"));
  EXPECT_THAT(make_reader(make_small_template(), make_protein(2, 5), 1.5), is_rejected_with("an integer"));
  auto unequal = make_protein(2, 5);
  unequal["idx"] = {1, 4};
  EXPECT_THAT(make_reader(make_small_template(), unequal), is_rejected_with("expected equal sizes"));
}

TEST(GeneratedCode, RejectsDimensionsOutOfRange) {
  const Compilation compilation = compiled(make_small_template());
  const Executable executable(compilation, make_seeded_weights(1), 1);
  Batch batch = make_seeded_batch(compilation, {}, 1);
  for (const int templates : {0, 4}) {
    batch.dynamic_dims["templates"] = templates;
    EXPECT_THAT([&] { executable.run(batch); }, is_rejected_with("templates must be from 1 to 3"));
  }
}

// Needs 9 GiB, so it runs only in the full suite.
TEST(GeneratedCode, DISABLED_IndexesTensorsPast2To31Elements) {
  Json description =
      Json::parse(R"({"architecture": "stack", "counts": {"n": {"max": 1100}}, "outputs": ["y"],
      "inputs": [{"name": "x", "shape": ["n", 1000, 2]}], "layers": [{"layer": "linear", "width": 2000, "weights": "w", "as": "y"}]})");
  const Compilation compilation = compiled(description);
  const Batch batch = make_seeded_batch(compilation, {}, 1);
  const std::vector<float> all =
      std::move(Executable(compilation, make_seeded_weights(1), 2).run(batch)[0].floats);
  DynamicDims one;
  one["n"] = 1;
  const Array last = interpret(*compilation.model, make_seeded_weights(1),
                               {slice(batch.inputs[0].to_array(), 0, 1099, 1)}, one)[0];
  EXPECT_GT(all.size(), 1ULL << 31);
  EXPECT_LT(compute_relative_error(std::vector<double>(all.end() - std::ssize(last.values), all.end()),
                                   last.values),
            1e-6);
}

TEST(GeneratedCode, ShowsTheFirstStepThatDiffers) {
  const Compilation compilation(describe({"model.json", make_small_template(), {}}), *get_targets().front(),
                                true);
  const WeightSource weights = make_seeded_weights(1);
  const auto mismatch = [&](llvm::StringRef corrupt) {
    const WeightSource other = [&](nn::WeightOp weight, int64_t block) {
      return make_seeded_weights(weight.getKey().ends_with(corrupt) ? 2 : 1)(weight, block);
    };
    return find_first_mismatch(compilation, Executable(compilation, other, 2), weights,
                               make_seeded_batch(compilation, {}, 1));
  };
  EXPECT_THAT(mismatch("nothing"), testing::HasSubstr("No step differs"));
  EXPECT_THAT(mismatch("attn_L.to_out.bias"), testing::HasSubstr("linear 17 to 8"));
  EXPECT_THAT(mismatch("linear2.bias"), testing::HasSubstr("softmax pool"));
}

}  // namespace
}  // namespace diecast
