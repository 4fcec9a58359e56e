// Tests the guarantees of embedded models. It does not use GoogleTest, so that it
// cross-compiles. Prints one result of each model, for comparison between builds.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string_view>
#include <thread>
#include <vector>

#include "templates.h"
#include "vit_f32.h"
#include "vit_int16.h"
#include "vit_int16_weights.h"

extern std::atomic<long> allocations;

#define CHECK(condition) \
  ((condition) ? void() : (std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), std::exit(1)))

namespace {

using Floats = std::vector<float>;
constexpr int kBatch = vit_f32::kImageShape[0];

Floats make_pattern(std::size_t size) {
  Floats values(size);
  for (std::size_t at = 0; at < size; ++at) values[at] = static_cast<float>(at * 37 % 101) / 50 - 1;
  return values;
}

const Floats kImage = make_pattern(vit_f32::kImageSize);

Floats classify(const vit_f32::Weights& weights, vit_f32::Workspace& workspace) {
  Floats logits(vit_f32::kLogitsSize);
  CHECK(vit_f32::run(weights, workspace, {kImage.data()}, {logits.data()}, {kBatch}).ok());
  return logits;
}

// A minimal thread pool: one new thread per worker, started in reverse order.
void launch(void* calls, int workers, void (*work)(void*, int), void* job) {
  ++*static_cast<std::atomic<int>*>(calls);
  std::vector<std::jthread> threads;
  while (--workers > 0) threads.emplace_back(work, job, workers);
  work(job, 0);
}

void callers_share_weights(const vit_f32::Weights& weights, const Floats& expected, int runs) {
  std::atomic<int> launches = 0;
  const auto call = [&](int threads) {
    vit_f32::Workspace workspace(diecast_threads{threads, launch, &launches, nullptr});
    for (int run = 0; run < runs; ++run) CHECK(classify(weights, workspace) == expected);
  };
  std::vector<std::jthread> callers(8);
  for (int index = 0; index < 8; ++index) callers[index] = std::jthread(call, 1 + index % 3);
  callers.clear();
  CHECK(launches > 0);
}

// OpenMP's library is not instrumented, so ThreadSanitizer cannot see its barriers.
[[maybe_unused]] void a_run_allocates_nothing(const vit_f32::Weights& weights, const Floats& expected) {
  vit_f32::Workspace workspace(2);
  const long initial = allocations;
  Floats logits = classify(weights, workspace);  // starts OpenMP's threads
  const long before = allocations;
  CHECK(vit_f32::run(weights, workspace, {kImage.data()}, {logits.data()}, {kBatch}).ok());
  CHECK(before > initial && allocations == before && logits == expected);
}

void buffers_need_no_alignment(const vit_f32::Weights& weights, const Floats& expected) {
  std::vector<std::byte> memory(vit_f32::Workspace::bytes(1) + 1);
  vit_f32::Workspace workspace({&memory[1], memory.size() - 1}, 1), small({memory.data(), 64}, 1);
  Floats image(vit_f32::kImageSize + 1), logits(vit_f32::kLogitsSize + 1);
  std::ranges::copy(kImage, image.begin() + 1);
  CHECK(vit_f32::run(weights, workspace, {&image[1]}, {&logits[1]}, {kBatch}).ok());
  CHECK(std::equal(expected.begin(), expected.end(), logits.begin() + 1));
  CHECK(!vit_f32::run(weights, small, {image.data()}, {logits.data()}, {kBatch}).ok());
  CHECK(!vit_f32::run(weights, workspace, {image.data()}, {logits.data()}, {kBatch + 1}).ok());
}

void bad_weights_are_rejected() {
  const auto fails_with = [](vit_int16::Status status, std::string_view substring) {
    return !status.ok() && std::string_view(status.message).find(substring) != substring.npos;
  };
  vit_int16::Weights weights;
  const std::span<const std::byte> bytes = vit_int16::embedded_weights();
  CHECK(weights.load("absent").code == vit_int16::diecast::Code::kCannotRead);
  CHECK(fails_with(weights.load(VIT_F32_WEIGHTS), "another model, precision"));
  CHECK(fails_with(weights.view(bytes.first(bytes.size() - 1)), "truncated"));
  std::string corrupt(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  corrupt[corrupt.size() / 2] ^= 1;
  std::ofstream("corrupt", std::ios::binary) << corrupt;
  CHECK(fails_with(weights.load("corrupt"), "corrupt"));
  CHECK(weights.load("corrupt", vit_int16::diecast::Check::kHeaderOnly).ok());
}

void another_precision_agrees(const Floats& expected) {
  vit_int16::Weights weights;
  vit_int16::Workspace workspace(1);
  Floats logits(vit_int16::kLogitsSize);
  CHECK(weights.view(vit_int16::embedded_weights()).ok());
  CHECK(vit_int16::run(weights, workspace, {kImage.data()}, {logits.data()}, {kBatch}).ok());
  CHECK(logits != expected);
  for (std::size_t at = 0; at < logits.size(); ++at) CHECK(std::abs(logits[at] - expected[at]) < 0.01F);
}

Floats embed_templates() {
  static_assert(templates::kIdxSize == 9);
  templates::Weights weights;
  templates::Workspace workspace(1);
  const Floats t1d = make_pattern(templates::kT1dSize), t2d = make_pattern(templates::kT2dSize);
  const std::int64_t idx[] = {0, 1, 2, 3, 4, 50, 51, 52, 53};
  Floats embedding(templates::kEmbeddingSize);
  CHECK(weights.load(TEMPLATES_WEIGHTS).ok());
  CHECK(templates::run(weights, workspace, {t1d.data(), t2d.data(), idx}, {embedding.data()}).ok());
  return embedding;
}

}  // namespace

// The argument is the number of runs for each of eight callers.
int main(int count, char** arguments) {
  CHECK(count == 2);
  vit_f32::Weights weights;
  vit_f32::Workspace workspace(1);
  CHECK(weights.load(VIT_F32_WEIGHTS).ok());
  const Floats logits = classify(weights, workspace);

  callers_share_weights(weights, logits, std::stoi(arguments[1]));
#ifndef __SANITIZE_THREAD__
  a_run_allocates_nothing(weights, logits);
#endif
  buffers_need_no_alignment(weights, logits);
  bad_weights_are_rejected();
  another_precision_agrees(logits);
  for (const Floats& result : {logits, embed_templates()}) {
    for (const float value : result) std::printf("%.8g\n", value);
  }
}
