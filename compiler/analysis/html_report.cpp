#include "compiler/analysis/html_report.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/analysis/costs.h"
#include "compiler/emit/text.h"

namespace diecast {

namespace {

constexpr const char* kStyle = R"(
body { font: 15px/1.4 system-ui, sans-serif; color: #222; max-width: 1000px; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; width: 100% }
th, td { padding: .35em .6em; border-bottom: 1px solid #ddd; text-align: right; vertical-align: top; white-space: nowrap }
.words { text-align: left; white-space: normal }
small { color: #666 }
.format_bar { display: inline-block; width: 70px; height: .7em; margin-left: .5em; background: #e4e4e4 }
.format_bar span { display: block; height: 100%; background: #2b6cb0 }
svg { width: 100%; font-size: 12px }
rect { fill: #cfe0f3; stroke: #2b6cb0 }
)";

std::string escape_html(llvm::StringRef text) {
  std::string html;
  llvm::raw_string_ostream stream(html);
  llvm::printHTMLEscaped(text, stream);
  return html;
}

std::string format_bar(double fraction) {
  return fmt::format(R"(<span class="format_bar"><span style="width: {:.0f}%"></span></span>)",
                     100 * std::min(fraction, 1.0));
}

std::string get_list(const std::vector<nn::TensorSpec>& specs) {
  const auto items = llvm::map_range(specs, [](const nn::TensorSpec& spec) {
    return fmt::format("<code>{}</code> {}", escape_html(spec.name),
                       escape_html(format_shape(spec.shape.getAxes())));
  });
  return llvm::join(llvm::to_vector(items), ", ");
}

std::string render_step_table(const std::vector<StepCost>& costs, const Json& timings) {
  std::string html = fmt::format(
      R"(<table><tr><th>step<th class="words">what is fused<th>runs<th>MFLOP each<th>bytes each{})",
      timings.is_null() ? "" : "<th>total ms<th>of peak");
  for (const auto& [index, cost] : llvm::enumerate(costs)) {
    html +=
        fmt::format("\n<tr><td>{}<td class=\"words\">{}<br><small>{}<br>{}</small><td>{}<td>{:.1f}<td>{}",
                    index + 1, escape_html(cost.purpose), escape_html(cost.kernels),
                    escape_html(cost.partitioning), cost.runs, cost.flops / 1e6, format_bytes(cost.bytes));
    if (timings.is_null()) continue;
    const double ms = timings["steps"][index]["ms"],
                 fraction = timings["steps"][index].value("share_of_peak", 0.0);
    html += fmt::format("<td>{:.3f}{}<td>", ms, format_bar(ms / timings["median_ms"].get<double>()));
    if (fraction > 0) html += fmt::format("{:.0f}%{}", 100 * fraction, format_bar(fraction));
  }
  return html + "</table>";
}

// Draws each buffer as a rectangle: its live range horizontally, and its byte range vertically.
std::string render_workspace_chart(plan::ProgramOp program, const std::vector<StepCost>& costs) {
  constexpr double kWidth = 920, kHeight = 300, kLeft = 75, kTop = 10;
  const auto total = static_cast<double>(std::max<int64_t>(1, program.getSharedBytes()));
  const double column = kWidth / static_cast<double>(costs.size());
  std::string svg =
      fmt::format(R"(<svg viewBox="0 0 1000 335" role="img"><text y="{}">{}</text><text y="{}">0</text>)",
                  kTop + 10, format_bytes(total), kTop + kHeight);
  for (std::size_t step = 0; step < costs.size(); step += 1 + costs.size() / 40) {
    svg += fmt::format(R"(<text x="{:.0f}" y="330" text-anchor="middle">{}</text>)",
                       kLeft + column * (static_cast<double>(step) + 0.5), step + 1);
  }
  for (plan::BufferOp buffer : plan::get_buffers(program)) {
    double first = INFINITY, end = 0;
    for (const auto& [index, cost] : llvm::enumerate(costs)) {
      mlir::Operation* span = buffer->getBlock()->findAncestorOpInBlock(*cost.step);
      if (!span ||
          llvm::none_of(buffer->getUsers(), [&](mlir::Operation* user) { return span->isAncestor(user); }))
        continue;
      first = std::min<double>(first, index);
      end = static_cast<double>(index + 1);
    }
    const auto bytes = static_cast<double>(plan::get_bytes(buffer.getType()));
    const double x = kLeft + column * first, width = column * (end - first), height = kHeight * bytes / total;
    const double y =
        kTop + kHeight * (1 - static_cast<double>(buffer.getOffset().value_or(0)) / total) - height;
    const std::string label = escape_html(buffer.getLabel());
    svg += fmt::format(
        "\n<rect x=\"{:.1f}\" y=\"{:.1f}\" width=\"{:.1f}\" height=\"{:.1f}\"><title>{} {}, "
        "{}</title></rect>",
        x, y, width, height, label, escape_html(format_shape(buffer.getType().getAxes())),
        format_bytes(bytes));
    if (height > 16 && width > 6.5 * static_cast<double>(label.size())) {
      svg += fmt::format(R"(<text x="{:.1f}" y="{:.1f}">{}</text>)", x + 4, y + 14, label);
    }
  }
  return svg + "</svg>";
}

}  // namespace

std::string render_html_report(const Compilation& compilation, const Json& timings) {
  const std::vector<StepCost> costs = get_step_costs(compilation);
  const std::string speed = timings.is_null()
                                ? "Steps are not timed here; for the CPU, --weights or --seed adds that."
                                : fmt::format(
                                      "A run takes {:.2f} ms on {} threads. The peak is {:.0f} GFLOP/s, the "
                                      "rate of this machine's multiply-add "
                                      "instruction; Winograd's inner product can pass it.",
                                      timings.value("median_ms", 0.0), timings.value("threads", 0),
                                      timings.value("peak_gflops", 0.0));
  return fmt::format(R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{0}</title><style>{1}</style>
<h1>{0}, for {2} in {3}</h1>
<p>It takes {4}.<br>It gives {8}.</p>
<h2>Steps</h2>
<p>{5}</p>
{6}
<h2>The workspace, step by step</h2>
<p>What passes between fused kernels is not here: it stays in each task's scratch. Point at a buffer for its shape.</p>
{7}
</html>
)",
                     compilation.sources.name, kStyle, compilation.target.name, compilation.target.precision,
                     get_list(compilation.interface.inputs), speed, render_step_table(costs, timings),
                     render_workspace_chart(compilation.program(), costs),
                     get_list(compilation.interface.outputs));
}

}  // namespace diecast
