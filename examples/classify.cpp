// Prints the most likely class of each image on the command line.
#include <stb/stb_image.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <vector>

#include "classifier.h"

namespace {

int fail(const char* path, const char* message) {
  std::fprintf(stderr, "%s: %s\n", path, message);
  return 1;
}

}  // namespace

int main(int count, char** arguments) {
  classifier::Weights weights;
  classifier::Workspace workspace;
  classifier::Status status = weights.load(CLASSIFIER_WEIGHTS);
  if (!status.ok()) return fail(CLASSIFIER_WEIGHTS, status.message);

  std::vector<float> image(classifier::kImageSize), logits(classifier::kLogitsSize);
  for (const char* path : std::span(arguments + 1, count - 1)) {
    int width = 0, height = 0;
    const std::unique_ptr<stbi_uc, void (*)(void*)> rgb(stbi_load(path, &width, &height, nullptr, 3),
                                                        stbi_image_free);
    if (!rgb) return fail(path, stbi_failure_reason());

    status = classifier::diecast::preprocess(classifier::kPreprocessing, {rgb.get(), height, width}, image);
    if (status.ok())
      status = classifier::run(weights, workspace, {.image = image.data()}, {.logits = logits.data()});
    if (!status.ok()) return fail(path, status.message);
    std::printf("%s: class %td\n", path, std::ranges::max_element(logits) - logits.begin());
  }
}
