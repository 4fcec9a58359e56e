// The result of a call into generated code.
#ifndef DIECAST_STATUS_H
#define DIECAST_STATUS_H

#include "namespace.h"

namespace DIECAST_NAMESPACE {

enum class Code : int {
  kOk = 0,
  kCannotRead = 1,    // the weights file cannot be opened or mapped
  kBadWeights = 2,    // the weights are corrupt, or were packed for other source
  kBadArgument = 3,   // a dynamic dimension is out of range, or a buffer is null or misaligned
  kBadWorkspace = 4,  // too small, or its allocation failed
  kNoDevice = 5,      // CUDA finds no GPU, or no driver for it
  kDeviceError = 6,   // any other failure of CUDA or cuBLASLt
  kOverflow = 7,      // a value overflowed f16
};

struct [[nodiscard]] Status {
  Code code = Code::kOk;
  const char* message = "ok";  // a string literal: it never needs freeing

  constexpr bool ok() const { return code == Code::kOk; }
};

}  // namespace DIECAST_NAMESPACE

#endif
