// Prints the plan's ops in order as the function forward(). It chooses only identifiers.
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/TypeSwitch.h>

#include <set>

#include "compiler/dialect/nn/labels.h"
#include "compiler/emit/expressions.h"
#include "compiler/emit/printers.h"
#include "compiler/support/identifier.h"

namespace diecast {

using namespace mlir;

namespace {

using Strings = std::vector<std::string>;

constexpr const char* kLegend =
    R"(// Each parallel_for() is one step. It is partitioned into tasks, which run in parallel.
//  - task.rows is a task's token range: at most .tile of the step's .rows, or all of them without .tile.
//  - A kernel's columns or heads may also be split among up to .max_partitions tasks.
//  - A tensor<N> has N features per token. x(task.rows) is a view of some tokens, and x(0) of the first.
//  - A kernel's first view is its output. The views after linear()'s matrix are its bias and residuals.
)";

std::string wrap_in_braces(const Strings& items) { return fmt::format("{{{}}}", fmt::join(items, ", ")); }
std::string get_initial(nn::AxisAttr axis) {
  return axis.getName().empty() ? "i" : axis.getName().take_front().str();
}
std::string get_norm_function(nn::Norm kind) { return nn::stringifyNorm(kind).str() + "_norm"; }

// Identifiers that the generated function or the runtime already uses.
Names get_reserved_names(plan::ProgramOp program) {
  Names names({"w", "packed", "executor", "task", "inputs", "outputs", "counts", "tensor", "offset", "shared",
               "rotary", "relative_positions"});
  std::set<std::string> functions;
  program.walk([&](plan::Kernel kernel) { functions.insert(kernel->getName().stripDialect().str()); });
  program.walk([&](plan::NormedOp normed) { functions.insert(get_norm_function(normed.getKind())); });
  for (const std::string& function : functions) names.make_unique_name(function);
  return names;
}

class ForwardPrinter {
 public:
  ForwardPrinter(const NamedModel& model, Text& text)
      : model_(model),
        source_template_(model.source_template),
        program_(model.program),
        text_(text),
        names_(get_reserved_names(program_)),
        expressions_(source_template_.holds_weights_by_pointer ? "->" : ".") {}

  void print() {
    // Function-scope values are named first.
    const nn::Axes fixed_sizes = name_sizes();
    const auto specs = llvm::zip_equal(program_.getBody()->getArguments(),
                                       llvm::concat<const NamedTensor>(model_.inputs, model_.outputs));
    for (const auto& [memory, spec] : specs) name(memory, spec.member);
    program_.walk([&](plan::BufferOp buffer) { name(buffer, buffer.getLabel()); });
    print_offsets();

    text_.verbatim("{}", kLegend);
    text_.line("{}, Inputs inputs, Outputs outputs{}) {{", source_template_.forward,
               model_.dynamic_dims.empty() ? "" : ", Counts counts");
    text_.line("{}const Packed{} w = {}static_cast<const Packed*>(packed);",
               model_.packer.groups().empty() ? "[[maybe_unused]] " : "",
               source_template_.holds_weights_by_pointer ? "* const" : "&",
               source_template_.holds_weights_by_pointer ? "" : "*");
    for (const nn::AxisAttr count : model_.dynamic_dims) {
      text_.line("[[maybe_unused]] const int {} = counts.{};", expressions_.print(count),
                 count.getName().str());
    }
    for (const nn::AxisAttr axis : fixed_sizes)
      text_.line("constexpr int {} = {};", expressions_.print(axis), axis.getSize());
    declare_tensors(program_.input_memory(), "inputs", model_.inputs);
    declare_tensors(program_.output_memory(), "outputs", model_.outputs);
    text_.blank();
    print(*program_.getBody());
    text_.line("}}");
  }

 private:
  // Binds each named axis to a C++ name, and returns those whose size is a constant.
  nn::Axes name_sizes() {
    nn::Axes axes = model_.dynamic_dims;
    program_.walk<WalkOrder::PreOrder>([&](Operation* op) {
      if (auto loop = dyn_cast<plan::LoopOp>(op)) axes.push_back(loop.getAxis());
      if (auto step = dyn_cast<plan::StepOp>(op)) {
        llvm::append_range(axes, step.getSequences());
        llvm::append_range(axes, step.getRows());
      }
    });
    nn::Axes fixed;
    for (const nn::AxisAttr axis : axes) {
      if (axis.getName().empty() || expressions_.is_bound(axis)) continue;
      expressions_.bind(axis, names_.make_unique_name(axis.getName()));
      if (!axis.getBounded()) fixed.push_back(axis);
    }
    return fixed;
  }

  // Binds the value to a new identifier: `choice`, or `otherwise` if that is taken.
  std::string name(Value value, std::string_view choice, std::string_view otherwise = {}) {
    std::string chosen =
        names_.make_unique_name(names_.has(choice) && !otherwise.empty() ? otherwise : choice);
    expressions_.bind(value, chosen);
    return chosen;
  }

  void print_offsets() {
    SmallVector<plan::BufferOp> in_scratch;
    program_.walk([&](plan::StepOp step) { in_scratch.append(plan::get_buffers(step)); });
    const SmallVector<plan::BufferOp> in_workspace = plan::get_buffers(program_);
    if (in_workspace.empty() && in_scratch.empty()) return;

    text_.comment("Buffer offsets, in bytes. Buffers with disjoint lifetimes share memory.");
    text_.line("struct offset {{");
    print_offsets(in_workspace, "In the workspace: live across steps.");
    print_offsets(in_scratch, "In a task's scratch: live within one step.");
    text_.line("}};");
    text_.blank();
  }

  void print_offsets(ArrayRef<plan::BufferOp> buffers, std::string_view heading) {
    if (!buffers.empty()) text_.comment(heading);
    for (plan::BufferOp buffer : buffers) {
      text_.line("static constexpr std::size_t {} = {};", expressions_.print(buffer),
                 buffer.getOffset().value_or(0));
    }
  }

  void declare(Value memory, std::string_view producer, const std::string& start) {
    const nn::TensorType type = nn::get_type(memory);
    const std::string element = source_template_.element_type(type.getElement());
    Strings arguments = expressions_.print_sizes(type.tokens());
    arguments.insert(arguments.begin(), start);
    text_.list(fmt::format("const auto {} = {}<{}{}{}>(", expressions_.print(memory), producer, type.width(),
                           element.empty() ? "" : ", ", element),
               arguments, ");");
  }

  void declare_tensors(ValueRange memory, const char* owner, ArrayRef<NamedTensor> specs) {
    for (const auto& [tensor, spec] : llvm::zip_equal(memory, specs)) {
      if (tensor.use_empty()) continue;
      const auto is_merged = [&](nn::AxisAttr axis) {
        return !llvm::is_contained(spec.spec.shape.getAxes(), axis);
      };
      if (llvm::any_of(nn::get_type(tensor).tokens(), is_merged)) {
        text_.comment(
            fmt::format("This is {}, flattened to rows.", nn::format_shape(spec.spec.shape.getAxes())));
      }
      declare(tensor, "tensor", fmt::format("{}.{}", owner, spec.member));
    }
  }

  // Views and subscripts are printed inline at their uses.
  void print(Block& block) {
    for (Operation& op : block) {
      llvm::TypeSwitch<Operation*>(&op)
          .Case<plan::BufferOp, plan::ParamOp, plan::CheckFiniteOp, plan::Kernel>(
              [&](auto typed) { print(typed); })
          .Case<plan::LoopOp, plan::StepOp, plan::ChunkLoopOp>(
              [&](auto scope) { names_.with_scope([&] { print(scope); }); });
    }
  }

  void print(plan::BufferOp buffer) {
    if (!buffer.is_scratch() && !isa_and_nonnull<plan::BufferOp>(buffer->getPrevNode())) text_.blank();
    declare(buffer, buffer.is_scratch() ? "task.scratch.tensor" : "executor.arena().tensor",
            "offset::" + expressions_.print(buffer));
  }

  void print(plan::ParamOp param) {
    if (!param.getCacheOffset()) return;
    const std::string weights = expressions_.print(param);
    text_.line("const auto& {} = task.cache({}, {});", name(param, get_member(param).str() + "_weights"),
               weights, *param.getCacheOffset());
  }

  void print(plan::CheckFiniteOp check) {
    Strings rows;
    for (const Value output : check.getOutputs()) {
      rows.push_back(fmt::format("{}.flat({{0, {}}})", expressions_.print(output),
                                 expressions_.print_size(nn::get_type(output).tokens())));
    }
    text_.blank();
    text_.comment("Overflow check.");
    text_.list("executor.check_finite(", rows, ");");
  }

  void print(plan::LoopOp loop) {
    const auto params = llvm::filter_to_vector(loop.index().getUsers(), llvm::IsaPred<plan::ParamOp>);
    const std::string index = name(loop.index(), params.empty() ? get_initial(loop.getAxis()) : "index");
    text_.blank();
    text_.comment(loop.getRemark());
    text_.line("for (int {0} = 0; {0} < {1}; ++{0}) {{", index, expressions_.print(loop.getAxis()));
    if (!params.empty()) {
      const std::string block = names_.make_unique_name("block");
      const std::string group = get_group(cast<plan::ParamOp>(params.front())).str();
      if (source_template_.holds_weights_by_pointer) {
        text_.line("const auto* const {} = &w->{}[{}];", block, group, index);
      } else {
        text_.line("const auto& {} = w.{}[{}];", block, group, index);
      }
      expressions_.bind_weights(loop.index(), block);
    }
    print(*loop.getBody());
    text_.line("}}");
  }

  void print(plan::StepOp step) {
    if (!isa_and_nonnull<plan::BufferOp>(step->getPrevNode())) text_.blank();
    text_.comment(step.getPurpose().str() + ".");
    if (step.is_self_launching()) {
      expressions_.bind(step.task_rows(),
                        fmt::format("Range{{0, {}}}", expressions_.print_size(step.getRows())));
      return print_call("executor.", *step.getOps<plan::Kernel>().begin(), {});
    }

    layer_.clear();
    Strings space;
    if (!step.getRows().empty()) space.push_back(".rows = " + expressions_.print_size(step.getRows()));
    if (step.getTile() > 0) space.push_back(fmt::format(".tile = {}", step.getTile()));
    if (step.getMaxPartitions() > 1)
      space.push_back(fmt::format(".max_partitions = {}", step.getMaxPartitions()));
    expressions_.bind(step.task_rows(), "task.rows");
    Strings parameters = {"const Task& task"};
    for (const auto [index, axis] : llvm::zip_equal(step.sequence_indices(), step.getSequences())) {
      parameters.push_back("int " + name(index, get_initial(axis)));
    }
    Strings arguments = {wrap_in_braces(space),
                         fmt::format("{}({})", source_template_.lambda, fmt::join(parameters, ", "))};
    if (!step.getSequences().empty())
      arguments.insert(arguments.begin(), wrap_in_braces(expressions_.print_sizes(step.getSequences())));
    text_.list(fmt::format("executor.parallel_for{}(", source_template_.step_template_argument(step)),
               arguments, " {");
    print(*step.getBody());
    text_.line("}});");
  }

  void print(plan::ChunkLoopOp chunk_loop) {
    text_.line("for (const Range {} : Chunks({}, {})) {{", name(chunk_loop.chunk(), "chunk"),
               expressions_.print(chunk_loop.getRows()), chunk_loop.getLimit());
    print(*chunk_loop.getBody());
    text_.line("}}");
  }

  // Long or uninformative arguments are bound to a variable before the call.
  void print(plan::Kernel kernel) {
    // A blank line separates the layers of a step.
    const std::string layer = nn::get_purpose(kernel).layer;
    if (!layer_.empty() && layer_ != layer) text_.blank();
    layer_ = layer;
    for (const Value operand : kernel->getOperands()) declare_operand(operand);
    print_call("", kernel, {"task"});
  }

  void declare_operand(Value operand) {
    auto view = operand.getDefiningOp<plan::ViewOp>();
    if (view && view.getLabel()) declare_columns(view);
    if (!plan::is_adapter(operand)) return;
    llvm::TypeSwitch<Operation*>(operand.getDefiningOp())
        .Case<plan::NormedOp, plan::RotaryOp, plan::RelativePositionsOp>(
            [&](auto adapter) { declare(adapter); });
  }

  void declare(plan::NormedOp normed) {
    const std::string rows = declare_source(normed.getRows());
    Strings arguments = get_operands(normed);
    arguments.push_back(to_float_literal(normed.getEpsilon()));
    const std::string chosen = name(normed, "normed_" + rows, nn::get_label(normed) + "_input");
    text_.list(fmt::format("const auto {} = {}(", chosen, get_norm_function(normed.getKind())), arguments,
               ");");
  }

  void declare(plan::RotaryOp rotary) {
    const std::string rows = declare_source(rotary.getRows());
    text_.list(fmt::format("const auto {} = rotary(", name(rotary, "rotated_" + rows)), get_operands(rotary),
               ");");
  }

  void declare(plan::RelativePositionsOp bias) {
    const std::string start =
        fmt::format("const auto {} = relative_positions</*height=*/{}, /*width=*/{}, /*leading=*/{}>(",
                    name(bias, "bias"), bias.getHeight(), bias.getWidth(), bias.getLeading());
    text_.list(start, get_operands(bias), ");");
  }

  // Declares an adapter's operands, and returns the name of the underlying tensor.
  std::string declare_source(Value rows) {
    declare_operand(rows);
    while (plan::is_adapter(rows)) rows = rows.getDefiningOp()->getOperand(0);
    auto view = rows.getDefiningOp<plan::ViewOp>();
    return expressions_.print(view.getLabel() ? rows : view.getMemory());
  }

  Strings get_operands(Operation* op) const {
    Strings texts;
    for (const Value operand : op->getOperands()) texts.push_back(expressions_.print(operand));
    return texts;
  }

  // The last word of "attention_q" suffices unless it is ambiguous within the step.
  void declare_columns(plan::ViewOp view) {
    const std::string columns = expressions_.print(view);
    const StringRef label = *view.getLabel();
    text_.line("const auto {} = {};", name(view, label.substr(label.rfind('_') + 1), label), columns);
  }

  // A numeric literal gets an argument comment.
  std::string get_argument(NamedAttribute attribute) const {
    std::string value = expressions_.print(attribute.getValue());
    return llvm::isAlpha(value.front()) ? value : fmt::format("/*{}=*/{}", attribute.getName().str(), value);
  }

  void print_call(std::string_view owner, plan::Kernel kernel, Strings arguments) {
    llvm::append_range(arguments, get_operands(kernel));
    for (const NamedAttribute scalar : kernel.scalars()) arguments.push_back(get_argument(scalar));
    Strings constants;
    for (const NamedAttribute constant : kernel.constants()) constants.push_back(get_argument(constant));
    const std::string function = kernel->getName().stripDialect().str();
    const std::string instance =
        constants.empty() ? function : fmt::format("{}<{}>", function, fmt::join(constants, ", "));
    text_.list(fmt::format("{}{}(", owner, instance), arguments, ");");
  }

  const NamedModel& model_;
  const SourceTemplate& source_template_;
  plan::ProgramOp program_;
  Text& text_;
  Names names_;
  Expressions expressions_;
  std::string layer_;  // of the last kernel in the current step
};

}  // namespace

void print_forward(const NamedModel& model, Text& text) { ForwardPrinter(model, text).print(); }

}  // namespace diecast
