// Checks that the schema, the frontend, the docs and the random stacks agree.
#include <random>
#include <set>

#include "compiler/io/files.h"
#include "compiler/support/embedded.h"
#include "tests/compiler/support.h"
#include "tests/random/corrupt.h"
#include "tests/random/generator.h"

namespace diecast {
namespace {

const Json& definitions() {
  static const Json all = Json::parse(get_embedded_files().at("models/schema.json"))["$defs"];
  return all;
}

std::string get_text(const std::filesystem::path& directory) {
  std::string all;
  for (const auto& file : std::filesystem::recursive_directory_iterator(SOURCE_DIR / directory)) {
    if (file.path().extension() != ".json" && file.is_regular_file()) all += read_text(file, SIZE_MAX);
  }
  return all;
}

TEST(Schema, EveryKeyIsDocumentedAndRead) {
  const std::string docs = get_text("docs"),
                    code = get_text("compiler/config") + get_text("compiler/checkpoint") +
                           get_text("compiler/architectures") + get_text("compiler/importers") +
                           get_text("compiler/frontend") + get_text("compiler/weights");
  for (const Json& definition : definitions()) {
    const Json properties = definition.value("properties", Json::object());
    for (const auto& [key, rule] : properties.items()) {
      EXPECT_NE(docs.find("`" + key + "`"), docs.npos) << key << " is not in docs/";
      const bool is_ignored = rule.value("description", "").starts_with("No effect") || key == "$schema" ||
                              key == "format_version";
      EXPECT_TRUE(is_ignored || code.contains('"' + key + '"')) << key << " is not read";
    }
  }
}

void collect_keys(const Json& owner, std::set<std::string>& seen) {
  for (const Json& layer : owner.value("layers", Json::array())) {
    for (const auto& [key, value] : layer.items()) {
      seen.insert(layer["layer"].get<std::string>() + "." + key);
      for (const auto& option : value.items()) seen.insert(key + "." + option.key());
    }
    collect_keys(layer, seen);
  }
}

TEST(Schema, RandomStacksUseEveryKeyOfEveryLayer) {
  std::set<std::string> seen;
  for (int seed = 0; seed < 500; ++seed) collect_keys(generate_random_stack(seed), seen);
  const std::set<std::string> only_names = {"name", "from", "as", "gain"};
  const std::set<std::string> options = {"qk_norm", "rotary", "relative_positions"};
  for (const auto& [kind, definition] : definitions().items()) {
    if (!definition.contains("/properties/layer"_json_pointer) && !options.contains(kind)) continue;
    for (const auto& item : definition["properties"].items()) {
      EXPECT_TRUE(only_names.contains(item.key()) || seen.contains(kind + "." + item.key()))
          << kind << "." << item.key();
    }
  }
}

TEST(Schema, CorruptDescriptionsAreRejectedAndNeverCrash) {
  std::mt19937 engine(1);
  int rejected = 0;
  for (int seed = 0; seed < 3000; ++seed) {
    Json description = seed % 10 == 0   ? describe({"m", make_small_vit(), {}}).given.value
                       : seed % 10 == 1 ? describe({"m", make_small_template(), {}}).given.value
                                        : generate_random_stack(seed);
    description = corrupt(description, engine);
    try {
      compiled(description);
    } catch (const InputError&) {
      ++rejected;
    } catch (const std::exception& internal_error) {
      ADD_FAILURE() << internal_error.what() << "\n" << description;
    }
  }
  EXPECT_GT(rejected, 1000);
  EXPECT_LT(rejected, 2900);
}

// The same for the text: bytes are dropped, doubled and replaced.
TEST(Schema, CorruptTextIsRejectedWithALocation) {
  const std::string clean = "// A comment.\n" + format_json(make_small_template());
  constexpr std::string_view kBytes("{}[]\":,/*\\\n-e.0Tu\0\xe2\xff", 20);
  std::mt19937 engine(1);
  for (int round = 0; round < 20'000; ++round) {
    std::string text = clean;
    for (int edit = 0; edit <= round % 3; ++edit) {
      text.replace(engine() % text.size(), engine() % 3, engine() % 3, kBytes[engine() % kBytes.size()]);
    }
    try {
      describe(Document::parse("m.json", text));
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), testing::ContainsRegex("^m.json:[0-9]+:[0-9]+: ")) << text;
    }
  }
}

}  // namespace
}  // namespace diecast
