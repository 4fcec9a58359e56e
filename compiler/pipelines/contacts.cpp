#include "compiler/pipelines/contacts.h"

#include <cmath>
#include <numeric>

#include "compiler/io/file_names.h"
#include "compiler/io/images/image.h"
#include "runtime/tensor.h"

namespace diecast {

std::optional<std::size_t> find_contact_output(const Compilation& compilation) {
  for (const auto& [index, spec] : llvm::enumerate(compilation.interface.outputs)) {
    const llvm::ArrayRef<nn::AxisAttr> axes = spec.shape.getAxes();
    const nn::AxisAttr residues = compilation.interface.inputs[0].shape.getAxes().back();
    if (spec.name == "contact" && nn::have_same_extents(axes.drop_front(), {residues, residues}))
      return index;
  }
  return std::nullopt;
}

std::size_t require_contacts(const Compilation& compilation, std::string_view feature_name) {
  if (const std::optional<std::size_t> index = find_contact_output(compilation)) return *index;
  reject("{}: {} needs the output \"contact\", of [batch, residues, residues]; list it in \"outputs\"",
         compilation.description.given.file, feature_name);
}

HostTensor slice_between_chains(const HostTensor& output, std::int64_t first_chain) {
  const Dims& dims = output.dims;
  if (dims.size() < 3 || dims[1] != dims[2] || dims[1] <= first_chain) return output;
  const std::int64_t residues = dims[1], width = count_elements(dims) / (residues * residues);
  HostTensor block{with_size(with_size(dims, 1, first_chain), 2, residues - first_chain)};
  for (std::int64_t row = 0; row < first_chain; ++row)
    block.floats.append_range(
        std::span(output.floats).subspan((row * residues + first_chain) * width, block.dims[2] * width));
  return block;
}

Contact find_strongest_contact(const HostTensor& between) {
  const std::int64_t at = std::ranges::max_element(between.floats) - between.floats.begin();
  return {between.floats[at], static_cast<int>(at / between.dims[2] + 1),
          static_cast<int>(at % between.dims[2] + 1)};
}

std::string get_ranking(std::vector<std::pair<std::string, Contact>> by_alignment) {
  std::ranges::stable_sort(by_alignment, std::greater(),
                           [](const auto& named) { return named.second.probability; });
  std::string table = "probability\tfirst_residue\tsecond_residue\talignment\n";
  for (const auto& [alignment, contact] : by_alignment) {
    table += fmt::format("{:.4f}\t{}\t{}\t{}\n", contact.probability, contact.first_residue,
                         contact.second_residue, escape_file_name(alignment));
  }
  return table;
}

void draw_contacts(const std::filesystem::path& png, const HostTensor& contacts,
                   std::span<const std::int64_t> chains) {
  constexpr int kLeastSide = 600;
  constexpr std::array<double, 3> kCertain = {8, 48, 107}, kBorder = {220, 50, 50};
  const auto residues = static_cast<int>(contacts.dims[1]);
  const int cell = ceil_div(kLeastSide, residues), side = cell * residues;
  std::vector<bool> is_border(side);
  std::int64_t start = 0;
  for (const std::int64_t length : chains.first(chains.size() - 1)) {
    start += length;
    is_border[start * cell] = true;
  }
  Image image{.height = side, .width = side, .rgb = {}};
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x) {
      const double probability =
          std::clamp<double>(contacts.floats[std::int64_t{y / cell} * residues + x / cell], 0, 1);
      for (int channel = 0; channel < 3; ++channel) {
        const double shade = is_border[y] || is_border[x] ? kBorder[channel]
                                                          : std::lerp(255.0, kCertain[channel], probability);
        image.rgb.push_back(static_cast<std::uint8_t>(shade));
      }
    }
  }
  write_png(png, image);
}

}  // namespace diecast
