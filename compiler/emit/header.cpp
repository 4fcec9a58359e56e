// Prints the header, which documents the model's whole interface.
#include "compiler/emit/printers.h"
#include "compiler/support/identifier.h"

namespace diecast {

namespace {

void print_usage(const NamedModel& model, Text& text) {
  const auto designators = [](const auto& items, auto name) {
    return fmt::format(
        "{{{}}}",
        fmt::join(llvm::map_to_vector(
                      items, [&](const auto& item) { return fmt::format(".{0} = {0}", name(item)); }),
                  ", "));
  };
  const auto member = [](const NamedTensor& spec) { return spec.member; };
  std::string arguments = designators(model.inputs, member) + ", " + designators(model.outputs, member);
  if (!model.dynamic_dims.empty())
    arguments += ",\n//                " +
                 designators(model.dynamic_dims, [](nn::AxisAttr count) { return count.getName().str(); });
  if (const auto& last = model.source_template.last_parameter) arguments += ", " + last->name;
  text.verbatim(R"(//
// The model {0}, for {3}, in {1}.
//
//   {0}::Weights weights;
//   {0}::Workspace workspace;
//   {0}::Status status = weights.load("{0}.weights.safetensors");
//   if (status.ok()) status = {0}::run(weights, workspace,
//                {2});
{4}//   if (!status.ok()) puts(status.message);
//
{5})",
                model.name, model.precision, arguments, model.source_template.title,
                model.source_template.synchronization, model.source_template.guarantees);
}

void print_tensors(Text& text, const char* type, const char* qualifier,
                   const std::vector<NamedTensor>& specs) {
  text.line("struct {} {{", type);
  for (const NamedTensor& spec : specs) {
    text.line("{}{}* {};  // {}", qualifier, spec.element, spec.member,
              format_shape(spec.spec.shape.getAxes()));
  }
  text.line("}};");
  text.blank();
}

void print_shapes(const NamedModel& model, Text& text) {
  text.comment(model.dynamic_dims.empty() ? "The tensors' shapes."
                                          : "The tensors' shapes, with each dynamic dimension at its bound.");
  Names names;
  for (const NamedTensor& spec : llvm::concat<const NamedTensor>(model.inputs, model.outputs)) {
    const Dims dims = DynamicDims().resolve(spec.spec.shape);
    const std::string name = to_constant_name(names.make_unique_name(spec.member));
    text.line("inline constexpr std::array<std::size_t, {}> {}Shape = {{{}}};", dims.size(), name,
              fmt::join(dims, ", "));
    text.line("inline constexpr std::size_t {}Size = {};", name, count_elements(dims));
  }
  text.blank();
}

void print_preprocessing(const Preprocessing& preprocessing, Text& text) {
  const auto three = [](const std::array<float, 3>& values) {
    return fmt::format("{{{}}}", fmt::join(llvm::map_to_vector(values, to_float_literal), ", "));
  };
  text.comment("For diecast::preprocess(), which converts 8-bit pixels to one image of the input.");
  std::vector<std::string> fields = {
      fmt::format(".height = {}", preprocessing.height),
      fmt::format(".width = {}", preprocessing.width),
      fmt::format(".shortest_edge = {}", preprocessing.shortest_edge),
      fmt::format(".resize_height = {}", preprocessing.resize_height),
      fmt::format(".resize_width = {}", preprocessing.resize_width),
      ".filter = diecast::Filter::" + to_constant_name(get_name(preprocessing.filter)),
      fmt::format(".crop_rounding = diecast::CropRounding::{}",
                  preprocessing.crop_rounding == CropRounding::kDown ? "kDown" : "kToEven"),
      fmt::format(".rescale = {}", preprocessing.rescale),
      ".mean = " + three(preprocessing.mean),
      ".std = " + three(preprocessing.std)};
  if (preprocessing.channels != 3) fields.push_back(fmt::format(".channels = {}", preprocessing.channels));
  if (preprocessing.keep_ratio) fields.emplace_back(".keep_ratio = true");
  if (!preprocessing.center_crop) fields.emplace_back(".center_crop = false");
  if (!preprocessing.round_pixels) fields.emplace_back(".round_pixels = false");
  text.list("inline constexpr diecast::Preprocessing kPreprocessing = {", fields, "};");
  text.blank();
}

}  // namespace

void print_run_signature(const NamedModel& model, Text& text, std::string_view tail) {
  std::vector<std::string> parameters = {"const Weights& weights", "Workspace& workspace", "Inputs inputs",
                                         "Outputs outputs"};
  if (!model.dynamic_dims.empty()) parameters.emplace_back("Counts counts");
  if (const auto& last = model.source_template.last_parameter)
    parameters.push_back(last->type + " " + last->name);
  text.list("Status run(", parameters, tail);
}

std::string print_labels(const NamedModel& model) {
  Text text;
  text.verbatim("#pragma once\n\n#include <array>\n\nnamespace {} {{\n\n", model.name);
  text.comment("The name of each class.");
  text.line("inline constexpr std::array<const char*, {}> kLabels = {{", model.labels.size());
  for (const std::string& label : model.labels) text.line("{},", to_string_literal(label));
  text.line("}};");
  text.verbatim("\n}}  // namespace {}\n", model.name);
  return text.str();
}

std::string print_header(const NamedModel& model) {
  Text text;
  print_usage(model, text);
  text.verbatim(R"(#pragma once

#include "runtime/c_api.h"

// The same model through a plain C interface.
DIECAST_C_API const diecast_model* {0}_c_api(void);

#ifdef __cplusplus
#include <array>

// This model has its own copy of the runtime.
#undef DIECAST_NAMESPACE
#define DIECAST_NAMESPACE {0}::diecast
#include "{0}_guards.h"

{2}{1}#include "runtime/weights.h"
{3}
namespace {0} {{

)",
                model.name, model.preprocessing ? "#include \"runtime/image.h\"\n" : "",
                model.source_template.includes,
                model.labels.empty() ? "" : fmt::format("#include \"{}_labels.h\"\n", model.name));
  const Layout& layout = model.packer.layout();
  text.line("using diecast::Status, {};", model.source_template.aliases);
  text.line("using Weights = {}<diecast::Layout{{{:#018x}u, {}, {}}}>;", model.source_template.weights,
            layout.fingerprint, layout.header_bytes, layout.data_bytes);
  text.line("using Workspace = {};", model.source_template.workspace);
  text.blank();
  text.comment(model.source_template.tensors + " An output must not overlap any other tensor.");
  print_tensors(text, "Inputs", "const ", model.inputs);
  print_tensors(text, "Outputs", "", model.outputs);
  if (!model.dynamic_dims.empty()) {
    text.comment("The sizes of one run. The tensors have exactly these sizes, with no padding.");
    text.line("struct Counts {{");
    for (const nn::AxisAttr count : model.dynamic_dims)
      text.line("int {};  // from 1 to {}", count.getName().str(), count.getSize());
    text.line("}};");
    text.blank();
  }
  print_shapes(model, text);
  if (model.preprocessing) print_preprocessing(*model.preprocessing, text);
  print_run_signature(model, text, ");");
  text.verbatim("\n}}  // namespace {}\n#endif\n", model.name);
  return text.str();
}

}  // namespace diecast
