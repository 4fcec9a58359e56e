#include "compiler/weights/checkpoint.h"

#include "compiler/support/block_key.h"
#include "tests/compiler/support.h"

namespace diecast {
namespace {

TensorFile make_checkpoint(const Json& description, const std::string& prefix = "") {
  TensorFile file;
  compiled(description).model.get().walk([&](nn::WeightOp weight) {
    for (int block = 0; block < description.value("depth", 1); ++block) {
      file[prefix + format_block_key(weight.getKey().str(), block)] =
          filled(DynamicDims().resolve(weight.getType()));
    }
  });
  return file;
}

auto make_packer(const Json& description, const TensorFile& file, const std::string& prefix = "") {
  return [=] {
    const Compilation compilation = compiled(description, file, prefix);
    const Mapping packed =
        compilation.packer.pack(load_checkpoint_weights(*compilation.model, compilation.description));
    return std::vector(packed.bytes().begin(), packed.bytes().end());
  };
}

TEST(Checkpoint, NamesAMissingMisshapenOrNonFiniteWeight) {
  TensorFile file = make_checkpoint(make_small_vit());
  const std::string key = "transformer.layers.2.1.fn.net.0.weight";
  file[key] = filled({7, 10}, NAN);
  EXPECT_THAT(make_packer(make_small_vit(), file), is_rejected_with(key + " of shape [7, 10] has nan"));
  file[key] = filled({10, 7});
  EXPECT_THAT(make_packer(make_small_vit(), file),
              is_rejected_with(key + " has the wrong shape: expected [7, 10], found [10, 7]"));
  file[key] = filled({7, 10}, 1, "I8");
  EXPECT_THAT(make_packer(make_small_vit(), file), is_rejected_with("not quantized"));
  file.erase(key);
  EXPECT_THAT(make_packer(make_small_vit(), file), is_rejected_with(key + " is missing: expected [7, 10]"));
}

TEST(Checkpoint, RejectsUnusedWeightsUnlessTheyAreIgnored) {
  EXPECT_THAT(make_packer(make_small_vit({{"depth", 2}}), make_checkpoint(make_small_vit())),
              is_rejected_with("leave transformer.layers.2."));
  EXPECT_NO_THROW(
      make_packer(make_small_vit({{"outputs", {"hidden.0"}}}), make_checkpoint(make_small_vit()))());
  TensorFile file = make_checkpoint(make_small_template());
  file["encoder_L.layers.0.attn_L.calls_since_last_redraw"] = filled({}, 3, "I64");
  EXPECT_NO_THROW(make_packer(make_small_template(), file)());
  EXPECT_THAT(make_packer(make_small_template({{"performer_opts", nullptr}}), file),
              is_rejected_with("projection_matrix"));
}

TEST(Checkpoint, FindsTheModelUnderAPrefixAndAsksWhereTwoFit) {
  const auto unwrapped = make_packer(make_small_template(), make_checkpoint(make_small_template()))();
  TensorFile file = make_checkpoint(make_small_template(), "state.module.templ_emb.");
  file["state.module.pair_emb.proj.weight"] = filled({2, 2});
  EXPECT_EQ(make_packer(make_small_template(), file)(), unwrapped);
  file.merge(make_checkpoint(make_small_template(), "ema."));
  EXPECT_THAT(make_packer(make_small_template(), file),
              is_rejected_with(R"("ema." and "state.module.templ_emb.")"));
  EXPECT_EQ(make_packer(make_small_template(), file, "ema")(), unwrapped);
}

TEST(Checkpoint, RejectsALayerBesideAVisionModelUnlessThePrefixIsGiven) {
  const auto unwrapped = make_packer(make_small_vit(), make_checkpoint(make_small_vit()))();
  TensorFile file = make_checkpoint(make_small_vit(), "state_dict.backbone.");
  for (const char* key : {"optimizer.state.0.exp_avg", "optimizer_states.0.state.7.momentum_buffer",
                          "state_dict.criterion.weight"})
    file[key] = filled({5, 10});
  file["confusion_matrix"] = filled({5, 5});
  file["state_dict.ce.weight"] = filled({5});
  EXPECT_EQ(make_packer(make_small_vit(), file)(), unwrapped);
  for (const auto& [key, shape] : {std::pair("state_dict.metric_fc.weight", Dims{1, 5}),
                                   {"probe.prototypes", {4, 5}},
                                   {"state_dict.pixel_mean", {1, 3, 1, 1}}}) {
    TensorFile with_layer = file;
    with_layer[key] = filled(shape);
    EXPECT_THAT(make_packer(make_small_vit(), with_layer),
                is_rejected_with(fmt::format("it has {}, which may change", key)));
    EXPECT_EQ(make_packer(make_small_vit(), with_layer, "state_dict.backbone")(), unwrapped);
  }
}

TEST(Checkpoint, TakesWrappersOutOfKeysAndPrefixes) {
  TensorFile file;
  for (const auto& [key, tensor] : make_checkpoint(make_small_vit()))
    file["_orig_mod.net." + std::string(key).insert(key.find('.') + 1, "_orig_mod.")] = tensor;
  const auto unwrapped = make_packer(make_small_vit(), make_checkpoint(make_small_vit()))();
  EXPECT_EQ(make_packer(make_small_vit(), file)(), unwrapped);
  EXPECT_EQ(make_packer(make_small_vit(), file, "_orig_mod.net")(), unwrapped);
  EXPECT_THAT(make_packer(make_small_vit(), file, "nte"), is_rejected_with("no key starts with \"nte.\""));
}

TEST(Checkpoint, ShowsNamesThatAreUnknown) {
  const TensorFile file = {{"pos_embed", filled({1, 10, 10})},
                           {"patch_embed.proj.weight", filled({10, 3, 4, 4})},
                           {"layers.0.mixer.weight", filled({30, 10})}};
  EXPECT_THAT(make_packer(make_small_vit({{"qkv_bias", true}}), file),
              is_rejected_with("names are unknown: it has layers.0.mixer.weight"));
}

TEST(Fingerprint, CoversWhatTheContentsDependOn) {
  const auto fingerprint = [](const Json& changes) {
    const Json resized = make_small_vit(
        {{"image_size", {16, 8}}, {"trained_image_size", {8, 24}}, {"position_resize", "bicubic"}});
    return compiled(with(resized, changes)).packer.layout().fingerprint;
  };
  const std::vector<Json> variants = {Json::object(),
                                      {{"image_size", {8, 16}}},
                                      {{"trained_image_size", {24, 8}}},
                                      {{"position_resize", "bicubic_antialias"}},
                                      {{"position_resize", "cut"}},
                                      {{"position_resize", "cut"}, {"image_size", {8, 16}}},
                                      {{"position_resize", "cut"}, {"patch_size", {2, 8}}},
                                      {{"position_offset", 0.1}},
                                      {{"layer_scale", true}}};
  std::set<uint64_t> seen;
  for (const Json& changes : variants) EXPECT_TRUE(seen.insert(fingerprint(changes)).second) << changes;
  EXPECT_EQ(fingerprint({{"batch", {{"max", 5}}}}), fingerprint(Json::object()));
}

TEST(Checkpoint, RequiresOptionsThatCannotBeInferred) {
  EXPECT_THAT(make_packer(make_small_vit(), make_checkpoint(make_small_vit({{"patch_norm", true}}))),
              is_rejected_with("set \"patch_norm\""));
  const TensorFile from_timm = {{"patch_embed.proj.weight", filled({10, 3, 4, 4})},
                                {"patch_embed.proj.bias", filled({10})},
                                {"blocks.0.attn.qkv.weight", filled({18, 10})},
                                {"pos_embed", filled({1, 10, 10})},
                                {"cls_token", filled({1, 1, 10})}};
  EXPECT_THAT(make_packer(make_small_vit({{"activation", "gelu"}}), from_timm),
              is_rejected_with("\"epsilon\" varies"));
  EXPECT_THAT(make_packer(make_small_vit({{"pool", "mean"}}), from_timm),
              is_rejected_with("\"final_norm\": \"before_pool\""));
}

}  // namespace
}  // namespace diecast
