// State that the layers of a stack share during lowering.
#pragma once

#include <optional>

#include "compiler/config/document.h"
#include "compiler/dialect/nn/labels.h"
#include "compiler/dialect/nn/nn.h"
#include "compiler/support/block_key.h"

namespace diecast {

// An nn value, with the axes that the description sees.
struct TensorValue {
  enum class Kind { kFeatures, kImage, kIndex, kOutputOnly };

  mlir::Value value;
  // The token axes that are visible in the description. nn retains a pooled axis, with size 1.
  llvm::SmallVector<int> axes;
  Kind kind = Kind::kFeatures;
  // The user-visible shape, for input kinds that nn represents with a different shape.
  nn::TensorType shape = {};

  nn::TensorType type() const { return nn::get_type(value); }
  std::int64_t width() const { return type().width(); }
  TensorValue with(mlir::Value other) const { return {other, axes}; }
  nn::TensorType get_public_shape() const;
  std::string format_shape() const { return nn::format_shape(get_public_shape().getAxes()); }
  // The nn axis for an axis that a layer names.
  int axis(const Node& index) const;
};

const char* format_kind(TensorValue::Kind kind);

// The state that persists across layers.
struct Scope {
  mlir::OpBuilder builder;
  std::map<std::string, TensorValue> named = {};
  std::string label = {};                  // the nearest enclosing residual's name
  std::optional<std::int64_t> block = {};  // within a repeat that runs once
  bool in_repeat = false;
};

// A linear's matrix and bias. The bias may be null.
struct Dense {
  mlir::Value matrix, bias;
};

// The bias is null in an RMSNorm.
struct NormWeights {
  nn::Norm kind = nn::Norm::layer;
  mlir::Value norm_scale, norm_bias;
};

// Builds the ops of one layer.
class Layer {
 public:
  // `noun` is the layer kind's name in generated comments.
  Layer(const Node& keys, Scope& scope, std::string_view noun);

  const Node keys;
  Scope& scope;

  Node operator[](const std::string& key) const { return keys[key]; }
  mlir::MLIRContext* context() const { return scope.builder.getContext(); }

  // The layer's explicit name, or else `otherwise` qualified by the enclosing layer's name.
  std::string label(const std::string& otherwise) const;
  // The label of one of the layer's several results.
  std::string part(const std::string& role) const;
  mlir::Location location(const std::string& label) const;
  // Returns a copy of the layer that tags its ops with a purpose, for generated comments.
  Layer with_purpose(const std::string& part) const;

  template <class Op, class... Args>
  mlir::Value make(const std::string& label, Args&&... args) const {
    return check_size_limits(Op::create(scope.builder, location(label), std::forward<Args>(args)...));
  }

  TensorValue named(const Node& name, TensorValue::Kind kind) const;
  void define(const Node& name, const TensorValue& tensor) const;

  mlir::Value weight(const std::string& label, const std::string& key, nn::Init init,
                     llvm::ArrayRef<int64_t> sizes) const;
  mlir::Value filled(const std::string& label, llvm::ArrayRef<int64_t> sizes, double value) const;
  mlir::Value zeros(const std::string& label, llvm::ArrayRef<int64_t> sizes) const;
  // Builds weights that all blocks share before their repeat, so that they are stored once.
  mlir::Value for_all_blocks(llvm::function_ref<mlir::Value()> build) const;

  mlir::Value reshape(mlir::Value value, llvm::ArrayRef<nn::AxisAttr> axes) const;
  mlir::Value reshape(mlir::Value value, llvm::ArrayRef<int64_t> sizes) const;
  // The same tensor, without the axes that pooling has hidden.
  TensorValue compact(const TensorValue& x) const;
  mlir::Value slice(mlir::Value value, int axis, int64_t first, int64_t count) const;
  // Reshapes weights to `sizes`, permutes those axes by `order`, and restores the original shape.
  mlir::Value shuffle(mlir::Value weights, llvm::ArrayRef<int64_t> sizes,
                      llvm::ArrayRef<int64_t> order) const;

  // For a norm of the schema's norm_kind. `load` makes one vector.
  using LoadVector =
      llvm::function_ref<mlir::Value(const std::string& label, const std::string& key, nn::Init)>;
  NormWeights norm_weights(const std::string& label, const Node& kind, const std::string& prefix,
                           LoadVector load) const;
  mlir::Value norm(const std::string& label, mlir::Value input, const NormWeights& weights) const;

  // A matrix may hold `count` equal projections, one after another.
  struct Partition {
    int64_t index, count;
  };
  Dense dense(const std::string& label, int64_t inputs, int64_t width, const std::string& prefix, bool bias,
              Partition partition) const;
  mlir::Value linear(const std::string& label, mlir::Value input, const Dense& weights) const;
  mlir::Value linear(const std::string& label, mlir::Value input, int64_t width, const std::string& prefix,
                     bool bias, Partition partition = {0, 1}) const;

 private:
  mlir::Value check_size_limits(mlir::Value value) const;

  nn::Purpose purpose_;
};

// Rejects a tensor whose size could overflow the arithmetic of later stages.
void check_limits(const Node& error_node, nn::TensorType type);

// As [batch, sequences, rows, features]. Rejects a tensor of another rank.
TensorValue as_feature_map(const Layer& layer, const TensorValue& x);

TensorValue lower_layers(const Node& layers, Scope& scope, TensorValue x);
// The result of the layer's own `layers`, if it has any.
TensorValue lower_inner_layers(const Layer& layer, const TensorValue& x);
TensorValue lower_attention(const Layer& layer, const TensorValue& x);
TensorValue lower_weigh_sequences(const Layer& layer, const TensorValue& x);
TensorValue lower_given_attention(const Layer& layer, const TensorValue& x);
TensorValue lower_lookup(const Layer& layer, const TensorValue& index);
TensorValue lower_patch_embedding(const Layer& layer, const TensorValue& image);
TensorValue lower_tokens(const Layer& layer, const TensorValue& x);
TensorValue lower_positions(const Layer& layer, const TensorValue& x);
TensorValue lower_sine_positions(const Layer& layer, const TensorValue& x);
TensorValue lower_pairs(const Layer& layer, const TensorValue& x);
TensorValue lower_outer_product(const Layer& layer, const TensorValue& x);
TensorValue lower_convolution(const Layer& layer, const TensorValue& x);
TensorValue lower_instance_norm(const Layer& layer, const TensorValue& x);
TensorValue lower_transpose(const Layer& layer, const TensorValue& x);
TensorValue lower_symmetrize(const Layer& layer, const TensorValue& x);
TensorValue lower_pair_features(const Layer& layer, const TensorValue& x);
TensorValue lower_pair_positions(const Layer& layer, const TensorValue& x);

}  // namespace diecast
