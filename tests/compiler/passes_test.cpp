// Each pass preserves the interpreter's result, on a model that it rewrites.
#include <fstream>

#include "compiler/backends/pipeline.h"
#include "compiler/frontend/stack.h"
#include "tests/compiler/support.h"
#include "tests/random/differential.h"
#include "tests/random/generator.h"
#include "tests/random/shrink.h"

namespace diecast {
namespace {

std::string print_module(mlir::ModuleOp model) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  model.print(stream);
  return text;
}

TEST(Passes, EachChangesAModelAndKeepsItsResult) {
  const Json vit = make_small_vit({{"layer_scale", true}, {"qkv_bias", true}, {"outputs", {"embedding"}}});
  const Json block = {
      {"architecture", "rosettafold_block"}, {"sequences", 2}, {"residues", 3}, {"d_msa", 4}, {"d_pair", 8}};
  std::map<std::string, int> changes;
  for (const Json& description : {vit, block}) {
    EXPECT_EQ(check_passes(description, *get_targets().front()), "");
    const auto context = make_context();
    const mlir::OwningOpRef model =
        lower_stack(*context, describe({"model.json", description, {}}).stack.root());
    std::string before = print_module(*model);
    const auto count_change = [&](llvm::StringRef pass) {
      changes[pass.str()] += print_module(*model) != before;
      before = print_module(*model);
    };
    run_passes(*model, *get_targets().front(), {.after_pass = count_change});
  }
  for (const auto& [pass, count] : changes) EXPECT_GT(count, 0) << pass;
}

TEST(Passes, KeepTheResultOfEachArchitectureOnEachTarget) {
  const Json axial = {{"architecture", "axial_encoder"},
                      {"rows", 9},
                      {"columns", {{"max", 170}}},
                      {"d_model", 6},
                      {"d_ff", 5},
                      {"heads", 2},
                      {"n_layer", 2},
                      {"batch", 2}};
  const Json descriptions[] = {
      make_small_vit({{"batch", {{"max", 3}}}, {"outputs", {"logits", "tokens", "hidden.0", "attention.1"}}}),
      make_small_vit(
          {{"pool", "attention"}, {"final_norm", "before_pool"}, {"gated_mlp", true}, {"registers", 2}}),
      make_small_vit({{"distillation_token", true},
                      {"distilled_head", true},
                      {"patch_norm", true},
                      {"dim", 520},
                      {"mlp_dim", 520}}),
      make_small_template(),
      make_small_template(
          {{"batch", 2}, {"performer_opts", nullptr}, {"position_encoding", "all_templates"}}),
      with(axial, {{"performer_opts", {{"nb_features", 4}}}}),
      with(axial, {{"use_soft_row", true}, {"use_tied_col", true}})};
  for (const auto& target : get_targets()) {
    for (const Json& description : descriptions)
      EXPECT_EQ(check_passes(description, *target), "") << target->name << description;
  }
}

TEST(Models, GenerateSourceOnEachTargetAtTheirRealSize) {
  int model_count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(SOURCE_DIR "/models")) {
    if (entry.path().filename() == "schema.json") continue;
    ++model_count;
    const Json description =
        Json::parse(std::ifstream(entry.path()), nullptr, true, /*ignore_comments=*/true);
    for (const auto& target : get_targets())
      EXPECT_EQ(check_source_generation(description, *target), "")
          << entry.path() << target->name << target->precision;
  }
  EXPECT_GT(model_count, 10);
}

TEST(Schedule, NeedsNoMoreWorkspaceForMoreTemplates) {
  const auto bytes = [](int templates) {
    return compiled(make_small_template({{"templates", templates}})).program().getSharedBytes();
  };
  EXPECT_EQ(bytes(2), bytes(1000));
}

TEST(Shrinking, LeavesOnlyWhatFails) {
  const auto has_performer = [](const Json& stack) {
    try {
      return print_module(*compiled(stack).model).contains("performer_read");
    } catch (const InputError&) {
      return false;
    }
  };
  std::uint64_t seed = 0;
  while (!has_performer(generate_random_stack(seed)) || generate_random_stack(seed).dump().size() < 1000)
    ++seed;
  const Json small = shrink(generate_random_stack(seed), has_performer);
  EXPECT_TRUE(has_performer(small));
  EXPECT_LT(small.dump().size(), 500U) << small;
}

}  // namespace
}  // namespace diecast
