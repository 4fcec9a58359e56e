#include <fmt/format.h>
#include <malloc.h>

#include <CLI/CLI.hpp>

#include "compiler/io/temporary_directory.h"
#include "compiler/support/input_error.h"
#include "compiler/tools/diecast/commands.h"
#include "compiler/tools/diecast/hub_name.h"
#include "runtime/cpu/threading/quota.h"

namespace diecast {

namespace {

class CommandLine {
 public:
  CommandLine() : app_("Compiles a model's description to fixed-shape C++ or CUDA source.", "diecast") {
    app_.set_version_flag("--version", "diecast " DIECAST_VERSION);
    app_.require_subcommand(1);

    CLI::App* compile = add_weights_options(
        add("compile", "Write the source, and packed weights if there are any", run_compile_command));
    compile->add_option("-o,--output", options_.output, "The directory to write")->type_name("DIR");
    add_weights_options(add("pack", "Write only the packed weights", run_pack_command))
        ->add_option("-o,--output", options_.output, "The file to write")
        ->type_name("FILE");

    CLI::App* run = add_input_options(add("run", "Generate, build and run the model", run_command));
    run->add_option("-o,--output", options_.output,
                    "A .safetensors, .npz or .npy file, a .png of contacts, or a screen's directory; without "
                    "it, print a summary")
        ->type_name("FILE");
    run->add_flag("--json", options_.json, "Print a line of JSON for each image, alignment or sample")
        ->excludes("--output");
    run->add_option("--attention-map", options_.attention_map,
                    "Draw the class token's attention over the image")
        ->type_name("PNG");

    CLI::App* verify = add_input_options(
        add("verify", "Compare generated code with the float64 interpreter", run_verify_command));
    verify->add_option("--expected", options_.expected, "Compare with these saved outputs instead")
        ->type_name("FILE")
        ->needs("--input");
    verify->add_flag("--checked", options_.checked, "Put guard zones and NaN between the planned buffers");

    CLI::App* bench = add_input_options(add("bench", "Time the generated code", run_bench_command));
    bench->add_flag("--json", options_.json, "Print one JSON object");
    bench->add_flag("--profile", options_.profile, "Show each step's time and utilization of the peak");

    CLI::App* explain = add_input_options(
        add("explain", "Show each step's shape, operations, bytes and fusion", run_explain_command));
    explain->add_flag("--html", options_.html, "Print one self-contained page; with weights, it has timings");
    explain->add_flag("--json", options_.json, "Print the steps and their order as one JSON object")
        ->excludes("--html");
    add_weights_options(
        add("build", "Build a shared library for this machine, and print where it is", run_build_command));
    add_weights_options(
        add("expand", "Print the stack that a description is shorthand for", run_expand_command));
    CLI::App* import =
        app_.add_subcommand("import", "Print a description of a model directory or a checkpoint");
    import->add_option("MODEL", options_.model, "A model directory or a checkpoint")
        ->required()
        ->type_name("");
    add_prefix(import);
    import->callback([this] { command_ = run_import_command; });
  }

  int run(int count, char** arguments) {
    try {
      app_.parse(count, arguments);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    reject_hub_name(options_.model);
    reject_hub_name(options_.weights);
    if (!options_.stage.empty()) return run_emit_command(options_);
    const bool writes = command_ == run_compile_command || command_ == run_pack_command;
    if (writes && options_.output.empty()) throw UsageError("-o is required");
    if (command_ == run_command && options_.inputs.empty()) throw UsageError("--input is required");
    return command_(options_);
  }

 private:
  CLI::App* add(const char* name, const char* summary, int (*command)(const Options&)) {
    CLI::App* sub = app_.add_subcommand(name, summary);
    sub->callback([this, command] { command_ = command; });
    sub->add_option("MODEL", options_.model, "A JSON description, or a model directory with a config.json")
        ->required()
        ->type_name("");
    // CLI11 would split a value in brackets at its commas, if this were a vector.
    sub->add_option_function<std::string>(
           "--set", [](const std::string&) {}, "Change a key of the description; may be repeated")
        ->type_name("KEY=JSON")
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->each([this](const std::string& setting) { options_.settings.push_back(setting); });
    sub->add_option("--target", options_.target, "cpu, cuda or cuda-sim")->capture_default_str();
    sub->add_option("--precision", options_.precision,
                    "f32, bf16, int16 or int8 on the CPU; f32, f16 or bf16 on CUDA")
        ->capture_default_str();
    sub->add_option("--threads", options_.threads, "Default: one for each CPU")->check(CLI::Range(1, 4096));
    sub->add_option("--emit", options_.stage, "Only print the IR after this stage")
        ->check(CLI::IsMember(get_stage_names()));
    return sub;
  }

  void add_prefix(CLI::App* sub) {
    sub->add_option("--weights-prefix", options_.weights_prefix,
                    "Where the model is in the checkpoint; the rest is left out")
        ->type_name("PREFIX");
  }

  CLI::App* add_weights_options(CLI::App* sub) {
    CLI::Option* weights =
        sub->add_option("--weights", options_.weights, "A checkpoint file or directory")->type_name("PATH");
    add_prefix(sub);
    sub->add_option_function<std::uint64_t>(
           "--seed", [this](std::uint64_t seed) { options_.seed = seed; }, "Use random weights")
        ->excludes(weights);
    return sub;
  }

  CLI::App* add_input_options(CLI::App* sub) {
    add_weights_options(sub)
        ->add_option("--input", options_.inputs,
                     "A tensor file, images, alignments (.a3m, .a2m, .fasta), or a directory of them")
        ->type_name("FILE");
    sub->add_option("--chains", options_.chains, "The lengths of the alignment's chains, such as 218,310")
        ->type_name("N,N")
        ->delimiter(',')
        ->check(CLI::Range(1, 1 << 20).description(""))
        ->needs("--input");
    return sub;
  }

  CLI::App app_;
  Options options_;
  int (*command_)(const Options&) = nullptr;
};

// A full disk or a closed pipe shows only when what was printed is flushed.
void check_stdout() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout))
    reject("standard output cannot be written: check where it goes, and the free space there");
}

int run_command_line(int count, char** arguments) try {
  const int status = CommandLine().run(count, arguments);
  check_stdout();
  return status;
} catch (const std::system_error&) {
  check_stdout();  // fmt::print throws this too
  throw;
}

int fail(int status, const char* heading, const char* message) {
  std::fprintf(stderr, "diecast: %s%s\n", heading, message);
  return status;
}

}  // namespace

}  // namespace diecast

int main(int count, char** arguments) try {
  // Packing allocates and frees many large arrays in sequence. Without this, malloc would unmap each and
  // page-fault the next.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
  omp_set_num_threads(diecast::default_threads());
  diecast::remove_temporary_directories_on_signals();
  return diecast::run_command_line(count, arguments);
} catch (const diecast::UsageError& error) {
  return diecast::fail(2, "", error.what());
} catch (const diecast::InputError& error) {
  return diecast::fail(1, "", error.what());
} catch (const std::filesystem::filesystem_error& error) {
  return diecast::fail(1, "", error.what());
} catch (const std::bad_alloc&) {
  return diecast::fail(1, "", "out of memory; lower the model's dimensions, or their bounds");
} catch (const std::exception& error) {
  return diecast::fail(3, "internal error in Diecast; please report it: ", error.what());
}
