// The kernels' generated code, the helpers that Kernels.td uses, and queries on kernels.
#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>

#include "compiler/dialect/plan/plan.h"

namespace diecast::plan {

using namespace mlir;

namespace {

// The operands that are present.
SmallVector<NamedAttribute> get_named_attributes(Operation* op, ArrayRef<StringRef> names) {
  SmallVector<NamedAttribute> attributes;
  for (const StringRef name : names) {
    if (const Attribute attribute = op->getAttr(name)) attributes.emplace_back(name, attribute);
  }
  return attributes;
}

SmallVector<Value> get_rows(OperandRange variadic) { return variadic; }
SmallVector<Value> get_rows(Value optional) {
  return optional ? SmallVector<Value>{optional} : SmallVector<Value>();
}

bool have_one_width(ArrayRef<SmallVector<Value>> groups) {
  SmallVector<int64_t> widths;
  for (const SmallVector<Value>& group : groups)
    llvm::append_range(widths, llvm::map_range(group, get_width));
  return llvm::all_equal(widths);
}

bool multiplies(Value out, Value input, Value matrix) {
  const nn::TensorType type = nn::get_type(matrix);
  return type.rank() == 2 && type.size(0) == get_width(out) && type.width() == get_width(input);
}

std::string get_name(nn::Activation activation) {
  std::string name = nn::stringifyActivation(activation).str();
  std::ranges::replace(name, '_', ' ');
  return name;
}

std::string format_activation(std::optional<nn::Activation> activation) {
  return activation ? ", " + get_name(*activation) : "";
}

std::string format_precision(Value packed) {
  const Type element = nn::get_type(packed).getElement();
  if (element.isF32()) return "";
  if (element.isInteger()) return fmt::format(" in int{}", element.getIntOrFloatBitWidth());
  return element.isBF16() ? " in bf16" : " in f16";
}

std::string format_gemm(Value input, Value matrix) {
  const nn::TensorType type = nn::get_type(matrix);
  return fmt::format("{}linear {} to {}{}", input.getDefiningOp<NormedOp>() ? "norm, " : "", type.width(),
                     type.size(0), format_precision(matrix));
}

// "norm, rotary, causal attention"
std::string format_scoring(auto op, const char* noun) {
  auto rotary = op.getQuery().template getDefiningOp<RotaryOp>();
  const Value unrotated = rotary ? rotary.getRows() : op.getQuery();
  return fmt::format("{}{}{}{}", unrotated.getDefiningOp<NormedOp>() ? "norm, " : "",
                     rotary ? "rotary, " : "", noun, op.getBias() ? " with a bias" : "");
}

// A bias is too common to list.
std::string format_sum(ValueRange epilogue_terms) {
  const auto is_bias = [](Value epilogue_term) {
    auto view = epilogue_term.getDefiningOp<ViewOp>();
    return view && view.getSubscripts().empty() && view.getMemory().getDefiningOp<ParamOp>();
  };
  return llvm::all_of(epilogue_terms, is_bias) ? "" : ", add";
}

void append_accesses(Value operand, bool is_state, SmallVector<Access>& accesses) {
  if (is_adapter(operand)) {
    for (const Value rows : operand.getDefiningOp()->getOperands()) append_accesses(rows, is_state, accesses);
    return;
  }
  auto view = operand.getDefiningOp<ViewOp>();
  accesses.push_back({view ? Value(view.getMemory()) : operand, view, is_state});
}

}  // namespace

void PlanDialect::add_kernels() {
  addOperations<
#define GET_OP_LIST
#include "PlanKernels.cpp.inc"
      >();
}

SmallVector<Access> get_accesses(Operation* op) {
  SmallVector<Access> accesses;
  op->walk([&](Kernel kernel) {
    SmallVector<MemoryEffects::EffectInstance> effects;
    cast<MemoryEffectOpInterface>(*kernel).getEffects(effects);
    for (const MemoryEffects::EffectInstance& effect : effects) {
      const std::size_t first = accesses.size();
      append_accesses(effect.getValue(), isa<KernelState>(effect.getResource()), accesses);
      for (Access& access : llvm::drop_begin(accesses, first))
        access.is_write = isa<MemoryEffects::Write>(effect.getEffect());
    }
  });
  return accesses;
}

std::string describe_kernels(StepOp step) {
  std::vector<std::string> phrases;
  bool follows_copy = false;
  step.walk([&](Kernel kernel) {
    const bool is_copy = isa<CopyOp>(kernel);
    if (!is_copy || !follows_copy) phrases.push_back(kernel.describe());
    follows_copy = is_copy;
  });
  std::string sentence = llvm::join(phrases, "; ") + ".";
  sentence[0] = llvm::toUpper(sentence[0]);
  return sentence;
}

}  // namespace diecast::plan

#include "PlanInterfaces.cpp.inc"
#define GET_OP_CLASSES
#include "PlanKernels.cpp.inc"
