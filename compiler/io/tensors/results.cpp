#include "compiler/io/tensors/results.h"

#include <algorithm>

#include "compiler/io/file_names.h"
#include "compiler/io/files.h"
#include "compiler/io/tensors/numpy.h"
#include "compiler/io/tensors/safetensors.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

namespace fs = std::filesystem;

fs::path list_beside(fs::path npy) { return npy.replace_extension(".files.txt"); }

void write_npy_and_list(const fs::path& path, const FloatTensor& tensor,
                        std::span<const std::string> row_files) {
  const auto write_array = [&] {
    write_atomically(path, [&](std::ostream& stream) { write_npy(stream, tensor); });
  };
  if (row_files.empty()) {
    const bool replaces = fs::exists(path);
    write_array();
    if (replaces) fs::remove(list_beside(path));  // it would name the rows of the earlier array
    return;
  }
  // Nested, so that neither file is replaced before both are written.
  write_atomically(list_beside(path), [&](std::ostream& list) {
    for (const std::string& file : row_files) list << escape_file_name(file) << '\n';
    if (list.flush()) write_array();
  });
}

}  // namespace

void check_results_path(const fs::path& path, std::span<const std::string> tensor_names,
                        std::span<const std::string> row_files) {
  check_writable(path);
  const std::string format = lower_extension(path);
  if (format == ".npy") {
    if (tensor_names.size() != 1) {
      reject("{}: a .npy file holds one array, and there are {}: name a .npz or .safetensors file",
             path.string(), tensor_names.size());
    }
    if (!row_files.empty()) check_writable(list_beside(path));
  } else if (format == ".npz") {
    if (!row_files.empty() && std::ranges::contains(tensor_names, kRowFiles)) {
      reject("{}: \"{}\" lists the images there, and is also an output: rename that output", path.string(),
             kRowFiles);
    }
  } else if (format != ".safetensors" && !(format.empty() && is_device_or_pipe(path))) {
    reject("{}: unsupported output extension {:?}; expected .safetensors, .npz or .npy", path.string(),
           format);
  }
}

void write_results(const fs::path& path, std::span<const FloatTensor> tensors,
                   std::span<const std::string> row_files) {
  std::vector<std::string> names;
  std::ranges::transform(tensors, std::back_inserter(names), &FloatTensor::name);
  check_results_path(path, names, row_files);
  const std::string format = lower_extension(path);
  if (format == ".npy") return write_npy_and_list(path, tensors[0], row_files);
  if (format == ".npz") return write_npz(path, tensors, row_files);
  write_atomically(path, [&](std::ostream& stream) { write_safetensors(stream, tensors, row_files); });
}

}  // namespace diecast
