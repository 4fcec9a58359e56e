// random-stacks any|thresholds generated|passes|built COUNT FIRST_SEED TARGET PRECISION
// Tries random stacks, and shrinks the first few that fail to small descriptions that reproduce it.
#include "tests/random/differential.h"
#include "tests/random/generator.h"
#include "tests/random/shrink.h"

int main(int argc, char** argv) try {
  using namespace diecast;
  const std::vector<std::string> words(argv, argv + argc);
  const Target* target = argc == 7 ? find_target(words[5], words[6]) : nullptr;
  if (!target)
    throw std::runtime_error(
        "usage: random-stacks any|thresholds generated|passes|built COUNT FIRST_SEED TARGET PRECISION");
  const auto generate = words[1] == "thresholds" ? generate_threshold_stack : generate_random_stack;
  const auto check = words[2] == "built"    ? check_built_model
                     : words[2] == "passes" ? check_passes
                                            : check_source_generation;
  const int count = std::stoi(words[3]), first = std::stoi(words[4]);

  int failed = 0;
  for (int seed = first; seed < first + count; ++seed) {
    const Json stack = generate(seed);
    const std::string problem = check(stack, *target);
    if (problem.empty()) continue;
    ++failed;
    fmt::print("seed {}: {}\n", seed, problem);
    std::fflush(stdout);
    if (failed > 3) continue;
    // Each shrinking attempt on built code costs a build.
    int tries_left = check == check_built_model ? 12 : 5000;
    const Json small = shrink(stack, [&](const Json& candidate) {
      try {
        const bool fails = tries_left > 0 && !check(candidate, *target).empty();
        --tries_left;
        return fails;
      } catch (const InputError&) {
        return false;
      }
    });
    fmt::print("{}\n", format_json(small));
  }
  fmt::print("random-stacks: {} passed, {} failed\n", count - failed, failed);
  return failed > 0;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return 2;
}
