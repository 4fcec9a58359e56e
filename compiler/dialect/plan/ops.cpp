// The dialect, and its ops apart from the kernels.
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "compiler/dialect/plan/plan.h"

// clang-format off
#include "PlanDialect.cpp.inc"
#include "PlanEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "PlanAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "PlanTypes.cpp.inc"
#define GET_OP_CLASSES
#include "PlanOps.cpp.inc"
// clang-format on

namespace diecast::plan {

using namespace mlir;

namespace {

// The `heads` attribute of the kernel that reads `adapter`, or 1 if that kernel has none.
int64_t get_consumer_heads(Value adapter) {
  if (adapter.use_empty()) return 1;
  return llvm::TypeSwitch<Operation*, int64_t>(*adapter.user_begin())
      .Case([](RotaryOp rotary) { return get_consumer_heads(rotary); })
      .Default([](Operation* kernel) {
        const auto heads = kernel->getAttrOfType<IntegerAttr>("heads");
        return heads ? heads.getInt() : 1;
      });
}

}  // namespace

void PlanDialect::initialize() {
  addAttributes<TargetAttr>();
  addTypes<RangeType, RowsType>();
  addOperations<
#define GET_OP_LIST
#include "PlanOps.cpp.inc"
      >();
  add_kernels();
}

TargetAttr get_target(Operation* op) {
  Operation* const module = isa<ModuleOp>(op) ? op : op->getParentOfType<ModuleOp>();
  return module->getAttrOfType<TargetAttr>(PlanDialect::TargetAttrHelper::getNameStr());
}

ProgramOp get_program(ModuleOp model) {
  const auto programs = model.getOps<ProgramOp>();
  return programs.empty() ? ProgramOp() : *programs.begin();
}

SmallVector<BufferOp> get_buffers(Operation* program_or_step) {
  SmallVector<BufferOp> buffers;
  program_or_step->walk([&](BufferOp buffer) {
    if (buffer.is_scratch() == isa<StepOp>(program_or_step)) buffers.push_back(buffer);
  });
  return buffers;
}

int64_t get_width(Value value) {
  if (is_adapter(value)) return get_width(value.getDefiningOp()->getOperand(0));
  if (auto view = value.getDefiningOp<ViewOp>()) return view.getWidth();
  return nn::get_type(value).width();
}

bool BufferOp::is_scratch() { return (*this)->getParentOfType<StepOp>() != nullptr; }
bool StepOp::is_self_launching() { return !getOps<SelfLaunching>().empty(); }

LogicalResult ViewOp::verify() {
  const nn::TensorType memory = getMemory().getType();
  if (getColumn() < 0 || getColumn() + getWidth() > memory.width()) {
    return emitOpError() << "has columns " << getColumn() << " + " << getWidth() << "; its memory has "
                         << memory.width();
  }
  if (getSubscripts().size() != (getFlat() ? 1 : memory.tokens().size())) {
    return emitOpError() << "has " << getSubscripts().size()
                         << " subscripts; expected one for each token axis";
  }
  const auto ranges = llvm::count_if(getSubscripts().getTypes(), llvm::IsaPred<RangeType>);
  if (ranges > (getAcross() ? 2 : 1)) return emitOpError("has more than one range of rows");
  return success();
}

LogicalResult NormedOp::verify() {
  const auto fits = [&](Value vector) {
    return get_width(vector) * get_consumer_heads(*this) == get_width(getRows());
  };
  if (llvm::all_of(getOperands().drop_front(), fits)) return success();
  return emitOpError() << "expected `norm_scale` and `norm_bias` of width "
                       << get_width(getRows()) / get_consumer_heads(*this);
}

LogicalResult RotaryOp::verify() {
  if (get_width(getAngles()) * get_consumer_heads(*this) == get_width(getRows())) return success();
  return emitOpError() << "has `angles` of width " << get_width(getAngles()) << "; expected the head width "
                       << get_width(getRows()) / get_consumer_heads(*this);
}

LogicalResult AssignOp::verify() {
  if (getAxes().size() == getMemory().getType().tokens().size()) return success();
  return emitOpError() << "has " << getAxes().size()
                       << " `axes`; expected one for each token axis of the memory";
}

LogicalResult ProgramOp::verify() {
  if (getBody()->getNumArguments() == getInputs().size() + getOutputs().size()) return success();
  return emitOpError("expected one block argument for each input and each output");
}

LogicalResult LoopOp::verify() {
  return getBody()->getNumArguments() == 1 ? success()
                                           : emitOpError("expected one block argument, the index");
}

LogicalResult StepOp::verify() {
  if (getBody()->getNumArguments() != 1 + getSequences().size()) {
    return emitOpError("expected a range and one index for each of its `sequences` as block arguments");
  }
  const bool has_one_kernel = llvm::hasSingleElement(getOps<Kernel>());
  if (is_self_launching() && !has_one_kernel)
    return emitOpError("has a SelfLaunching kernel, which must be its only one");
  if (getMaxPartitions() > 1 && !has_one_kernel &&
      !llvm::all_of(getOps<Kernel>(), llvm::IsaPred<CopyOp, AddOp>)) {
    return emitOpError("with `max_partitions` above 1 must have a single kernel, or only copies and adds");
  }
  return success();
}

LogicalResult ChunkLoopOp::verify() {
  return getBody()->getNumArguments() == 1 ? success()
                                           : emitOpError("expected one block argument, the range");
}

}  // namespace diecast::plan
