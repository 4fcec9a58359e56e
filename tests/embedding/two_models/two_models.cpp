// One model, compiled with fixed and with bounded dimensions. Both must give the same embedding.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <type_traits>
#include <vector>

#include "template_embedding.h"
#include "template_embedding_bounded.h"

namespace {

namespace fixed = template_embedding;
namespace bounded = template_embedding_bounded;

static_assert(!std::is_same_v<fixed::diecast::Status, bounded::diecast::Status>);

void require(auto status) {
  if (status.ok()) return;
  std::puts(status.message);
  std::exit(1);
}

std::vector<float> make_pattern(std::size_t size) {
  std::vector<float> values(size);
  for (std::size_t at = 0; at < size; ++at) values[at] = static_cast<float>(at * 37 % 101) / 50 - 1;
  return values;
}

}  // namespace

int main() {
  const std::vector<float> t1d = make_pattern(fixed::kT1dSize);
  const std::vector<float> t2d = make_pattern(fixed::kT2dSize);
  std::vector<std::int64_t> idx(fixed::kIdxSize);
  std::iota(idx.begin(), idx.end(), 0);

  fixed::Weights fixed_weights;
  fixed::Workspace fixed_workspace(1);
  std::vector<float> expected(fixed::kEmbeddingSize);
  require(fixed_weights.load("template_embedding.safetensors"));
  require(
      fixed::run(fixed_weights, fixed_workspace, {t1d.data(), t2d.data(), idx.data()}, {expected.data()}));

  bounded::Weights bounded_weights;
  bounded::Workspace bounded_workspace(1);
  std::vector<float> actual(fixed::kEmbeddingSize);
  require(bounded_weights.load("template_embedding_bounded.safetensors"));
  require(bounded::run(bounded_weights, bounded_workspace, {t1d.data(), t2d.data(), idx.data()},
                       {actual.data()}, {.templates = fixed::kT1dShape[1], .residues = fixed::kT1dShape[2]}));

  double error = 0;
  double norm = 0;
  for (std::size_t at = 0; at < expected.size(); ++at) {
    error += std::pow(actual[at] - expected[at], 2);
    norm += std::pow(expected[at], 2);
  }
  const double relative_error = std::sqrt(error / norm);
  std::printf("relative error %g\n", relative_error);
  return relative_error < 1e-6 ? 0 : 1;
}
