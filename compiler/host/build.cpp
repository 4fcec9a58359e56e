#include "compiler/host/build.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/Process.h>
#include <llvm/Support/Program.h>
#include <llvm/TargetParser/Host.h>

#include <set>

#include "compiler/host/cache.h"
#include "compiler/host/output_directory.h"
#include "compiler/io/files.h"
#include "compiler/support/input_error.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

void append_words(std::vector<std::string>& command, llvm::StringRef words) {
  llvm::SmallVector<llvm::StringRef> split;
  llvm::SplitString(words, split);
  for (const llvm::StringRef word : split) command.push_back(word.str());
}

using Command = std::vector<std::string>;

Command get_command(const Compiler& compiler) {
  Command command;
  append_words(command, llvm::sys::Process::GetEnv(compiler.variable).value_or(""));
  if (command.empty()) command = {compiler.default_program};
  const auto program = llvm::sys::findProgramByName(command[0]);
  if (!program || !fs::exists(*program)) {
    reject("cannot find the compiler {}; install {}, or set {}", command[0], compiler.package,
           compiler.variable);
  }
  command[0] = *program;
  append_words(command, compiler.flags);
  append_words(command, llvm::sys::Process::GetEnv(compiler.flags_variable).value_or(""));
  return command;
}

// A hash of everything that determines the library's bytes. A home directory may be shared by different
// machines.
std::string compute_cache_key(const Sources& sources, const std::vector<std::string>& command) {
  llvm::BLAKE3 hash;
  const auto add = [&](llvm::StringRef text) {
    hash.update(fmt::format("{}:", text.size()));
    hash.update(text);
  };
  for (const auto& [name, text] : sources.files) {
    add(name);
    add(text);
  }
  for (const std::string& word : command) add(word);
  for (const char* variable : {"CPATH", "CPLUS_INCLUDE_PATH"})
    add(llvm::sys::Process::GetEnv(variable).value_or(""));
  for (const char* tool :
       {command[0].c_str(), "/usr/include/hwy/highway.h", "/usr/local/include/hwy/highway.h"}) {
    std::error_code absent;
    add(std::to_string(fs::last_write_time(tool, absent).time_since_epoch().count()));
  }
  std::set<std::string> features;
  for (const auto& [feature, present] : llvm::sys::getHostCPUFeatures()) {
    if (present) features.insert(feature.str());
  }
  add(llvm::sys::getHostCPUName());
  add(llvm::join(features, ","));
  return llvm::toHex(hash.final<16>(), true);
}

// Writes the header into `directory`, beside a link to its precompiled form, and returns the header's path.
fs::path link_precompiled_header(const Build& build, const Sources& header, const fs::path& directory) {
  Build precompile{
      .sources = header, .compiler = build.compiler, .suffix = "gch", .dependencies = build.dependencies};
  std::ranges::copy_if(build.inputs, std::back_inserter(precompile.inputs),
                       [](const std::string& input) { return input.starts_with("-isystem"); });
  precompile.inputs.insert(precompile.inputs.end(), {"-xc++-header", header.main_file});
  write_sources(directory, header, {});
  fs::create_symlink(build_cached(precompile), directory / (header.main_file + ".gch"));
  return directory / header.main_file;
}

}  // namespace

bool run_program(const std::vector<std::string>& command, const fs::path& log) {
  const std::vector<llvm::StringRef> words(command.begin(), command.end());
  const llvm::StringRef output = log.native();
  return llvm::sys::ExecuteAndWait(words[0], words, std::nullopt, {llvm::StringRef(), output, output}) == 0;
}

fs::path build_cached(const Build& build) {
  Command command = get_command(build.compiler);
  return get_cached_file(
      compute_cache_key(build.sources, command) + "." + build.suffix, [&](const TemporaryDirectory& work) {
        write_sources(work / "source", build.sources, {});
        if (build.precompiled_header) {
          // Clang's driver would load the .gch file too, and reject it because its source has moved.
          const fs::path header = link_precompiled_header(build, *build.precompiled_header, work / "header");
          command.insert(command.end(), {"-Xpreprocessor", "-include", "-Xpreprocessor", header});
        }
        for (const std::string& input : build.inputs) {
          command.push_back(input.starts_with('-') ? input : (work / "source" / input).string());
        }
        for (const Build& object : build.objects) command.push_back(build_cached(object));
        for (const std::string& library : build.libraries) command.push_back("-l" + library);
        command.insert(command.end(), {"-o", work / "built"});
        if (!run_program(command, work / "log")) {
          reject("the generated source did not build; it needs {}:\n{}", build.dependencies,
                 read_text(work / "log", SIZE_MAX).substr(0, 4000));
        }
        return work / "built";
      });
}

}  // namespace diecast
