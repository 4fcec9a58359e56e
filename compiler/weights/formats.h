// The packed form of one parameter. It follows the structs of the runtime's layout.h files.
#pragma once

#include <span>

#include "compiler/dialect/plan/plan.h"
#include "compiler/support/array.h"

namespace diecast {

struct Format {
  std::string type;  // the runtime's
  std::size_t bytes;
  // `out` initially holds that many zeros.
  std::function<void(const Array& value, std::span<std::byte> out)> pack;
  int revision = 1;  // of the bytes' meaning, where their type and size do not determine it
};

// A back end's format for each role and element type that its kernels ask for.
using Formats = Format (*)(plan::ParamOp param);

// Row-major floats are the same on every back end.
Format get_table_format(nn::TensorType type);

}  // namespace diecast
