// What `diecast run` prints when it writes no file.
#pragma once

#include "compiler/host/batch.h"

namespace diecast {

// The likeliest labels, and the start of any other output, under the name of `file` if there is one.
void print_summary(const Compilation& compilation, std::span<const HostTensor> outputs,
                   const std::string& file = "");

// The outputs of one sample, with `file` if there is one, and with the likeliest labels as "top".
void print_json_line(const Compilation& compilation, std::span<const HostTensor> outputs,
                     const std::string& file);

// On one line, with any byte that is not UTF-8 replaced.
std::string format_json_line(const Json& value);

}  // namespace diecast
