#include "compiler/pipelines/summary.h"

#include <cmath>
#include <numeric>
#include <ranges>

#include "compiler/io/file_names.h"
#include "compiler/reference/math.h"
#include "compiler/support/printable.h"

namespace diecast {

namespace {

// As transformers' pipeline scores them.
Array get_scores(const Array& logits, const std::string& kind) {
  if (kind == "softmax") return reference::softmax(logits, 1);
  Array scores = logits;
  if (kind == "sigmoid") {
    for (double& score : scores.values) score = 1 / (1 + std::exp(-score));
  }
  return scores;
}

bool has_classes(const nn::TensorSpec& spec) { return spec.name == "logits" && spec.shape.rank() == 2; }

std::string get_score_kind(const HostTensor& logits, const Json& stack) {
  return stack.value("label_scores", logits.dims[1] == 1 ? "sigmoid" : "softmax");
}

// The labels and the scores of one sample.
std::vector<std::pair<std::string, double>> find_top_five(const HostTensor& logits, const Json& stack) {
  const std::vector<double> scores = get_scores(logits.to_array(), get_score_kind(logits, stack)).values;
  std::vector<std::size_t> order(scores.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return scores[i]; });
  std::vector<std::pair<std::string, double>> top;
  for (const std::size_t i : order | std::views::take(5)) {
    const bool has_label = stack.contains("labels") && i < stack["labels"].size();
    top.emplace_back(has_label ? stack["labels"][i].get<std::string>() : fmt::format("class {}", i),
                     scores[i]);
  }
  return top;
}

void print_top_five(const HostTensor& logits, const Json& stack) {
  const bool are_raw = get_score_kind(logits, stack) == "logits";
  for (int64_t sample = 0; sample < logits.dims[0]; ++sample) {
    if (logits.dims[0] > 1) fmt::print("sample {}\n", sample);
    for (const auto& [label, score] : find_top_five(logits.sample(sample), stack))
      fmt::print("{}  {}\n", are_raw ? fmt::format("{:7.4g}", score) : fmt::format("{:6.2f}%", 100 * score),
                 to_printable(label));
  }
}

// Formats nested lists. Each float uses its shortest round-trip representation.
std::string to_nested_json(std::span<const float> values, std::span<const int64_t> dims) {
  if (dims.size() == 1) return fmt::format("[{}]", fmt::join(values, ","));
  std::vector<std::string> parts;
  for (const auto part : std::views::chunk(values, std::ssize(values) / dims[0]))
    parts.push_back(to_nested_json(part, dims.subspan(1)));
  return fmt::format("[{}]", fmt::join(parts, ","));
}

}  // namespace

std::string format_json_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void print_summary(const Compilation& compilation, std::span<const HostTensor> outputs,
                   const std::string& file) {
  if (!file.empty()) fmt::print("{}\n", escape_file_name(file));
  for (const auto& [spec, output] : llvm::zip(compilation.interface.outputs, outputs)) {
    if (has_classes(spec)) {
      print_top_five(output, compilation.description.stack.value);
    } else {
      fmt::print(
          "{} [{}]: {:.4g}, ... (--output FILE saves it)\n", to_printable(spec.name),
          fmt::join(output.dims, ", "),
          fmt::join(std::span(output.floats).first(std::min<std::size_t>(4, output.floats.size())), ", "));
    }
  }
}

void print_json_line(const Compilation& compilation, std::span<const HostTensor> outputs,
                     const std::string& file) {
  std::vector<std::string> members, tensors;
  if (!file.empty()) members.push_back("\"file\":" + quote_as_json(file));
  for (const auto& [spec, output] : llvm::zip(compilation.interface.outputs, outputs)) {
    tensors.push_back(format_json_line(spec.name) + ":" +
                      to_nested_json(output.floats, std::span(output.dims).subspan(1)));
    if (!has_classes(spec)) continue;
    Json top;
    for (const auto& [label, score] : find_top_five(output, compilation.description.stack.value))
      top.push_back({{"label", label}, {"score", score}});
    members.push_back("\"top\":" + format_json_line(top));
  }
  members.push_back(fmt::format("\"outputs\":{{{}}}", fmt::join(tensors, ",")));
  fmt::print("{{{}}}\n", fmt::join(members, ","));
}

}  // namespace diecast
