// The subcommands of `diecast`. Each returns the exit status, or throws an InputError.
#pragma once

#include "compiler/pipelines/options.h"

namespace diecast {

int run_compile_command(const Options& options);
int run_pack_command(const Options& options);
int run_build_command(const Options& options);
int run_expand_command(const Options& options);
int run_import_command(const Options& options);
int run_command(const Options& options);
int run_verify_command(const Options& options);
int run_bench_command(const Options& options);
int run_explain_command(const Options& options);

// Prints the IR after options.stage, which is one of get_stage_names().
int run_emit_command(const Options& options);
std::vector<std::string> get_stage_names();

}  // namespace diecast
