// Conversion features that no built-in layer exercises yet.
#include <mlir/Parser/Parser.h>

#include <random>

#include "compiler/backends/pipeline.h"
#include "compiler/conversion/grouping.h"
#include "compiler/conversion/views.h"
#include "compiler/weights/seeded.h"
#include "tests/compiler/support.h"

namespace diecast {
namespace {

// A model whose repeat carries three tensors. Its inputs, its ops' operands and its yielded values are
// sampled from all live values, so tensors are swapped, duplicated, forwarded and captured from outside.
std::string make_permuting_repeat(std::mt19937& engine) {
  std::vector<std::string> values = {"%a", "%b"};
  const auto any = [&](int count) {
    std::vector<std::string> drawn(count);
    for (std::string& value : drawn) value = values[engine() % values.size()];
    return fmt::format("{}", fmt::join(drawn, ", "));
  };
  const auto ops = [&](int count) {
    std::string text;
    while (count-- > 0) {
      const std::string name = fmt::format("%v{}", values.size());
      text += engine() % 2
                  ? fmt::format("{} = nn.add {} : (!x, !x) -> !x\n", name, any(2))
                  : fmt::format(
                        "{} = nn.attention {} {{axis = 1, heads = 1, scale = 0.01}} : (!x, !x, !x) -> !x\n",
                        name, any(3));
      values.push_back(name);
    }
    return text;
  };
  const std::string before = ops(2);
  const std::string inputs = any(3);
  const std::size_t outside = values.size();
  values.insert(values.end(), {"%x", "%y", "%z", "%x", "%y", "%z"});
  const std::string body = ops(3);
  const std::string yielded = any(3);
  values.resize(outside);
  values.insert(values.end(), {"%r#0", "%r#1", "%r#2", "%r#0", "%r#1", "%r#2"});
  return fmt::format(R"(
    !x = !nn.tensor<1, 3, 4>
    !one = !nn.tensor<1, 1, 4>
    func.func @model(%a: !x {{nn.spec = #nn.spec<"a", !x>}}, %b: !x {{nn.spec = #nn.spec<"b", !x>}})
        -> (!x {{nn.spec = #nn.spec<"c", !x>}}, !one {{nn.spec = #nn.spec<"d", !one>}}) {{
      {0}
      %r:3 = nn.repeat {1} from 0 times 3 : (!x, !x, !x) -> (!x, !x, !x) {{
      ^bb0(%x: !x, %y: !x, %z: !x):
        {2}
        nn.yield {3} : !x, !x, !x
      }}
      %first = nn.slice {4} {{axis = 1, first = 0, count = 1}} : (!x) -> !one
      return {5}, %first : !x, !one
    }})",
                     before, inputs, body, yielded, any(1), any(1));
}

TEST(Repeat, CarriesSeveralTensorsThroughEveryPass) {
  std::mt19937 engine(1);
  for (std::size_t round = 0; round < 1000; ++round) {
    const std::string text = make_permuting_repeat(engine);
    const auto context = make_context();
    const auto model = mlir::parseSourceString<mlir::ModuleOp>(text, context.get());
    ASSERT_TRUE(model) << text;
    const std::vector<Array> inputs =
        make_seeded_inputs(nn::get_interface(nn::get_entry(*model)).inputs, {}, 1);
    const std::vector<Array> expected = interpret(*model, make_seeded_weights(1), inputs, {});
    const auto compare = [&](llvm::StringRef pass) {
      const std::vector<Array> actual = interpret(*model, make_seeded_weights(1), inputs, {});
      for (const auto& [a, b] : llvm::zip_equal(actual, expected)) {
        EXPECT_LT(compute_relative_error(a.values, b.values), 1e-10) << pass.str() << text;
      }
    };
    run_passes(*model, *get_targets()[round % get_targets().size()], {.after_pass = compare});
    if (HasFailure()) return;
  }
}

// A test op on [batch, rows, columns, features] that has only an access pattern.
template <nn::AccessPattern (*kAccessPattern)(const nn::AccessPattern& tokens)>
struct ReachingOp : mlir::Op<ReachingOp<kAccessPattern>, mlir::OpTrait::OneResult, mlir::OpTrait::OneOperand,
                             nn::Computation::Trait> {
  using ReachingOp::Op::Op;
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ReachingOp)

  static llvm::StringRef getOperationName() { return "test.reaching"; }
  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }
  nn::AccessPattern get_access_pattern() { return kAccessPattern(nn::AccessPattern(this->getOperand())); }
  static nn::Operands get_operands_to_slice(int64_t) { return {}; }
  static nn::Operands get_in_place_operands() { return {}; }
  static int64_t get_multiply_adds() { return 0; }
};

template <class Op>
struct DialectOf : mlir::Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(DialectOf)

  explicit DialectOf(mlir::MLIRContext* context) : Dialect("test", context, resolveTypeID()) {
    addOperations<Op>();
  }
  static llvm::StringRef getDialectNamespace() { return "test"; }
};

// The steps formed from an activation, an op with this access pattern and another activation.
template <nn::AccessPattern (*kAccessPattern)(const nn::AccessPattern& tokens)>
std::vector<std::string> get_enclosing_steps() {
  const auto context = make_context();
  context->loadDialect<DialectOf<ReachingOp<kAccessPattern>>>();
  const auto model = mlir::parseSourceString<mlir::ModuleOp>(R"(
    !x = !nn.tensor<2, 20, 30, 4>
    func.func @model(%x: !x) -> !x {
      %a = nn.activation %x {kind = #nn.activation<relu>} : (!x) -> !x
      %b = "test.reaching"(%a) : (!x) -> !x
      %c = nn.activation %b {kind = #nn.activation<relu>} : (!x) -> !x
      return %c : !x
    })",
                                                             context.get());
  if (!model) return {};
  run_passes(*model, *get_targets().front(), {.last_pass = "attach-target"});
  std::vector<std::string> steps;
  for (const auto& item : group(nn::get_entry(*model).front(), get_targets().front()->kernels())) {
    const Step& step = std::get<Step>(item);
    steps.push_back(fmt::format("{} ops{}{}{}", step.ops.size(), step.flat ? ", flat" : "",
                                step.full_sequences ? ", full sequences" : "",
                                step.across ? fmt::format(", across {}", *step.across) : ""));
  }
  return steps;
}

// Whether an add reuses the buffer of a tensor that an op with this access pattern reads earlier in the same
// step.
template <nn::AccessPattern (*kAccessPattern)(const nn::AccessPattern& tokens)>
bool is_updated_in_place() {
  const auto context = make_context();
  context->loadDialect<DialectOf<ReachingOp<kAccessPattern>>>();
  const auto model = mlir::parseSourceString<mlir::ModuleOp>(R"(
    !x = !nn.tensor<1, 20, 30, 4>
    func.func @model(%x: !x) -> !nn.tensor<1, 1, 30, 4> {
      %a = nn.concat %x {axis = 1} : (!x) -> !x
      %b = "test.reaching"(%a) : (!x) -> !x
      %sum = nn.add %a, %b : (!x, !x) -> !x
      %mean = nn.reduce_mean %sum {axis = 1} : (!x) -> !nn.tensor<1, 1, 30, 4>
      return %mean : !nn.tensor<1, 1, 30, 4>
    })",
                                                             context.get());
  run_passes(*model, *get_targets().front(), {.last_pass = "assign-storage"});
  nn::AddOp sum;
  model.get().walk([&](nn::AddOp found) { sum = found; });
  return get_assignment(sum).getMemory() == get_assignment(sum.getTerms().front()).getMemory();
}

nn::AccessPattern each_token(const nn::AccessPattern& tokens) { return tokens; }
nn::AccessPattern neighbors(const nn::AccessPattern& tokens) { return tokens.halo(1).halo(2); }
nn::AccessPattern feature_map_sum(const nn::AccessPattern& tokens) {
  return tokens.rows_along(2).sum(1).sum(2);
}
nn::AccessPattern feature_map_sum_without_rows(const nn::AccessPattern& tokens) {
  return tokens.sum(1).sum(2);
}

TEST(AccessPattern, OfOneTokenFusesWithBothNeighbors) {
  EXPECT_THAT(get_enclosing_steps<each_token>(), testing::ElementsAre("3 ops, flat"));
}

TEST(AccessPattern, WithAHaloWaitsForAllOfItsInput) {
  EXPECT_THAT(get_enclosing_steps<neighbors>(), testing::ElementsAre("1 ops, flat", "2 ops"));
}

TEST(AccessPattern, WithAHaloKeepsItsInputFromBeingOverwrittenInItsStep) {
  EXPECT_TRUE(is_updated_in_place<each_token>());
  EXPECT_FALSE(is_updated_in_place<neighbors>());
}

TEST(AccessPattern, OfASumOverTwoAxesGivesATaskTheFeatureMap) {
  EXPECT_THAT(get_enclosing_steps<feature_map_sum>(),
              testing::ElementsAre("1 ops, flat", "1 ops, full sequences, across 1", "1 ops, flat"));
}

TEST(AccessPattern, ThatNoKernelCouldTakeFailsToVerify) {
  EXPECT_THAT(get_enclosing_steps<feature_map_sum_without_rows>(), testing::IsEmpty());
}

}  // namespace
}  // namespace diecast
