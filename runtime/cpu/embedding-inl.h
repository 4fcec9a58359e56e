// Kernels that turn a model's raw inputs into features.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// `image` is [channels · height, width]. A patch is flattened as (channel, row, column), so that each pixel
// row is one contiguous copy. Partitioned by rows of patches.
template <int PatchHeight, int PatchWidth, class Image, int Width>
void patches(const Task& task, Rows<Width> out, Image image) {
  constexpr int kChannels = Width / (PatchHeight * PatchWidth), kAcross = Image::kWidth / PatchWidth;
  const int height = image.count / kChannels;
  const Range patch_rows = task.get_partition(height / PatchHeight);
  for (int patch_row = patch_rows.first; patch_row < patch_rows.end(); ++patch_row) {
    for (int pixel_row = 0; pixel_row < kChannels * PatchHeight; ++pixel_row) {
      const float* pixels =
          image[pixel_row / PatchHeight * height + patch_row * PatchHeight + pixel_row % PatchHeight];
      for (int x = 0; x < kAcross; ++x) {
        float* to = out[patch_row * kAcross + x] + pixel_row * PatchWidth;
        for_vectors<PatchWidth>(
            [&](int i, auto n) { store(load(pixels + x * PatchWidth + i, n), to + i, n); });
      }
    }
  }
}

// check_indices() has validated the indices.
template <int Width>
void lookup(const Task&, Rows<Width> out, auto indices, auto table) {
  for (int r = 0; r < out.count; ++r) std::copy_n(table[static_cast<int>(*indices[r])], Width, out[r]);
}

// ln(|a − b| + 1) of integers.
void separation(const Task&, Rows<1> out, auto a, auto b) {
  for (int r = 0; r < out.count; ++r) {
    *out[r] =
        std::log(static_cast<float>(std::abs(static_cast<double>(*a[r]) - static_cast<double>(*b[r])) + 1));
  }
}

// The sines and then the cosines of position · frequency, from column First, and zeros around them.
// Angles are taken in double, since positions reach thousands.
template <int First, class Frequencies, int Width>
void sinusoid(const Task&, Rows<Width> out, auto positions, Frequencies frequencies) {
  for (int r = 0; r < out.count; ++r) {
    std::fill_n(out[r], Width, 0.0f);
    for (int n = 0; n < Frequencies::kWidth; ++n) {
      const double angle = static_cast<double>(*positions[r]) * frequencies[0][n];
      out[r][First + n] = static_cast<float>(std::sin(angle));
      out[r][First + Frequencies::kWidth + n] = static_cast<float>(std::cos(angle));
    }
  }
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
