// Any text must be rejected or compile, and the passes must preserve a small model's result.
#include "compiler/host/compilation.h"
#include "tests/random/corrupt.h"
#include "tests/random/differential.h"
#include "tests/random/generator.h"

using namespace diecast;

namespace {

bool is_quick_to_interpret(mlir::ModuleOp model) {
  double work = 0;
  model.walk([&](mlir::Operation* op) {
    auto repeat = op->getParentOfType<nn::RepeatOp>();
    for (const mlir::Value value : op->getOperands())
      work += static_cast<double>(nn::get_type(value).elements() * (repeat ? repeat.getCount() : 1));
  });
  for (const nn::TensorSpec& input : nn::get_interface(nn::get_entry(model)).inputs)
    work += static_cast<double>(input.shape.elements());
  return work < 10'000;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {
  const Target& target = *get_targets()[size % get_targets().size()];
  const Compilation compilation(describe(Document::parse("fuzz.json", {data, size})), target);
  if (!is_quick_to_interpret(*compilation.model)) return 0;
  const std::string problem = check_passes(compilation.description.given.value, target);
  if (!problem.empty()) throw std::logic_error(problem);
  return 0;
} catch (const InputError&) {
  return 0;
}

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t capacity);

// Byte-level mutations seldom get past the parser.
extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t capacity,
                                               unsigned seed) {
  std::mt19937 engine(seed);
  const std::string_view text(data, size);
  if (engine() % 4 == 0 || !Json::accept(text)) return LLVMFuzzerMutate(data, size, capacity);
  const Json parent = engine() % 20 ? Json::parse(text) : generate_random_stack(seed);
  return corrupt(parent, engine).dump().copy(data, capacity);
}
