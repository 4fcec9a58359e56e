// Prints the source file around the plan's steps: the weights struct and the entry points.
#include "compiler/emit/printers.h"
#include "compiler/support/identifier.h"

namespace diecast {

namespace {

using Strings = std::vector<std::string>;

void print_packed(const Packer& packer, Text& text) {
  const auto members = [&](const ParamGroup& group) {
    for (const Param& param : group.params) text.line("{} {};", param.format.type, param.name);
  };
  text.comment(
      "The data of the weights file. A Matrix<inputs, outputs> is packed for its kernel. A Table<features, "
      "tokens> holds row-major floats.");
  text.line("struct Packed {{");
  int repeats = 0;
  for (const ParamGroup& group : packer.groups()) {
    // nvcc needs a name for each type that a step's body captures.
    if (!group.name.empty()) {
      ++repeats;
      text.line("struct Block{} {{", repeats > 1 ? std::to_string(repeats) : "");
    }
    members(group);
    if (!group.name.empty()) text.line("}} {}[{}];", group.name, group.blocks);
  }
  text.line("}};");
  if (!packer.groups().empty()) text.line("static_assert(sizeof(Packed) == {});", packer.layout().data_bytes);
  text.blank();
}

void print_index_checks(const NamedModel& model, Text& text) {
  Strings arguments;
  if (model.source_template.last_parameter)
    arguments = {"workspace", model.source_template.last_parameter->name};
  const std::size_t without_indices = arguments.size();
  for (const NamedTensor& input : model.inputs) {
    if (input.spec.limit == 0) continue;
    const auto sizes = llvm::map_to_vector(input.spec.shape.getAxes(), [](nn::AxisAttr axis) {
      return axis.getBounded() ? "counts." + axis.getName().str() : std::to_string(axis.getSize());
    });
    const std::string error =
        fmt::format("every element of {} must be from 0 to {}", input.spec.name, input.spec.limit - 1);
    const std::vector<std::string> members = {"inputs." + input.member,
                                              fmt::format("1LL * {}", fmt::join(sizes, " * ")),
                                              std::to_string(input.spec.limit), to_string_literal(error)};
    text.list(fmt::format("const diecast::Indices {}_indices = {{", input.member), members, "};");
    arguments.push_back(input.member + "_indices");
  }
  if (arguments.size() == without_indices) return;
  text.list(fmt::format("const Status checked = {}::check_indices(", model.source_template.runtime),
            arguments, ");");
  text.line("if (!checked.ok()) return checked;");
}

void print_run(const NamedModel& model, Text& text) {
  print_run_signature(model, text, ") {");
  for (const nn::AxisAttr count : model.dynamic_dims) {
    text.line("if (counts.{0} < 1 || counts.{0} > {1}) {{", count.getName().str(), count.getSize());
    text.line("return {{diecast::Code::kBadArgument, \"{} must be from 1 to {}\"}};", count.getName().str(),
              count.getSize());
    text.line("}}");
  }
  Strings checked = {"weights", "workspace"};
  for (const NamedTensor& input : model.inputs) checked.push_back("inputs." + input.member);
  for (const NamedTensor& output : model.outputs) checked.push_back("outputs." + output.member);
  text.list(fmt::format("const Status status = {}::check_arguments(", model.source_template.runtime), checked,
            ");");
  text.line("if (!status.ok()) return status;");
  print_index_checks(model, text);
  for (const std::string& line : model.source_template.dispatch) text.line("{}", line);
  text.line("}}");
  text.blank();
}

void print_tensor_table(const NamedModel& model, Text& text, const char* name,
                        const std::vector<NamedTensor>& specs) {
  text.line("static const diecast_tensor {}[] = {{", name);
  for (const NamedTensor& spec : specs) {
    const nn::TensorType shape = spec.spec.shape;
    const auto dynamic_dims = llvm::map_to_vector(shape.getAxes(), [&](nn::AxisAttr axis) {
      return axis.getBounded() ? llvm::find(model.dynamic_dims, axis) - model.dynamic_dims.begin() : -1;
    });
    text.line("{{{}, \"{}\", {}, {{{}}}, {{{}}}}},", to_string_literal(spec.spec.name),
              shape.getElement().isF32() ? "F32" : "I64", shape.rank(),
              fmt::join(DynamicDims().resolve(shape), ", "), fmt::join(dynamic_dims, ", "));
  }
  text.line("}};");
}

void print_c_api(const NamedModel& model, Text& text) {
  const auto make_list = [](std::size_t count, auto item) {
    return fmt::format("{{{}}}", fmt::join(llvm::map_to_vector(llvm::seq(count), item), ", "));
  };
  const bool has_counts = !model.dynamic_dims.empty();
  Strings arguments = {"weights", "workspace"};
  for (const auto [i, input] : llvm::enumerate(model.inputs)) {
    arguments.push_back(fmt::format("{}static_cast<const {}*>(in[{}]){}", i == 0 ? "{" : "", input.element, i,
                                    i + 1 == model.inputs.size() ? "}" : ""));
  }
  arguments.push_back(
      make_list(model.outputs.size(), [](std::size_t i) { return fmt::format("out[{}]", i); }));
  if (has_counts)
    arguments.push_back(
        make_list(model.dynamic_dims.size(), [](std::size_t i) { return fmt::format("counts[{}]", i); }));
  Strings parameters = {"const Weights& weights", "Workspace& workspace", "const void* const* in",
                        "float* const* out", has_counts ? "const int* counts" : "const int*"};
  if (const auto& last = model.source_template.last_parameter) {
    parameters.push_back(last->type + " " + last->name);
    arguments.push_back(last->name);
  }
  text.list("static Status run_on_arrays(", parameters, ") {");
  text.list("return run(", arguments, ");");
  text.line("}}");
  text.blank();

  text.line("DIECAST_C_API const diecast_model* {}_c_api() {{", model.name);
  print_tensor_table(model, text, "inputs", model.inputs);
  print_tensor_table(model, text, "outputs", model.outputs);
  if (has_counts) {
    text.line("static const diecast_count counts[] = {};",
              make_list(model.dynamic_dims.size(), [&](std::size_t i) {
                return fmt::format("{{\"{}\", {}}}", model.dynamic_dims[i].getName().str(),
                                   model.dynamic_dims[i].getSize());
              }));
  }
  text.line("using Functions = {}::CFunctions<Weights, Workspace, run_on_arrays, {}>;",
            model.source_template.runtime, has_counts);
  const Strings metadata = {to_string_literal(model.name),
                            to_string_literal(model.target),
                            to_string_literal(model.precision),
                            "inputs",
                            "outputs",
                            has_counts ? "counts" : "{}"};
  text.list("static const diecast_model model = Functions::model(", metadata, ");");
  std::string full_model = "model";
  if (model.preprocessing)
    full_model = fmt::format("diecast::with_preprocessing<kPreprocessing>({})", full_model);
  if (!model.labels.empty()) full_model = fmt::format("diecast::with_labels(kLabels, {})", full_model);
  if (full_model != "model") text.line("static const diecast_model whole = {};", full_model);
  text.line("return &{};", full_model == "model" ? "model" : "whole");
  text.line("}}");
}

}  // namespace

std::string print_source(const NamedModel& model) {
  const SourceTemplate& source_template = model.source_template;
  Text text;
  text.verbatim("#include \"{}.h\"\n\n{}", model.name, source_template.opening);
  print_packed(model.packer, text);
  print_forward(model, text);
  text.verbatim("{}", source_template.between);
  print_run(model, text);
  print_c_api(model, text);
  text.verbatim("\n}}  // namespace {}\n{}", model.name, source_template.closing);
  return text.str();
}

}  // namespace diecast
