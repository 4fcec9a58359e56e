#include "compiler/pipelines/attention_map.h"

#include "compiler/importers/class_attention.h"
#include "compiler/io/images/image.h"
#include "compiler/reference/math.h"

namespace diecast {

namespace fs = std::filesystem;

// The class token's attention to each patch, averaged over the heads.
void draw_attention(const fs::path& file, const Compilation& compilation, const HostTensor& map,
                    const fs::path& image) {
  const Preprocessing how = compilation.preprocessing.value_or(Preprocessing());
  const auto grid = get_patch_grid(compilation.description);
  const auto rows = static_cast<int>(grid[0]);
  const auto columns = static_cast<int>(grid[1]);
  const Array of_class_token = reference::mean(slice(map.to_array(), 2, 0, 1), 1);
  const std::vector<float> cells(of_class_token.values.end() - std::ptrdiff_t{rows} * columns,
                                 of_class_token.values.end());
  write_heat_map(file, read_image(image), how, {rows, columns, cells});
}

}  // namespace diecast
