// The checkpoint keys of a Vision Transformer's weights, as defined by the files in families/.
#pragma once

#include "compiler/checkpoint/checkpoint.h"
#include "compiler/config/document.h"

namespace diecast {

// A name is empty where the library has no such weight.
struct VitNames {
  std::string library;
  std::string patch, patch_norm_in, patch_norm_out;
  std::string class_token, distillation_token, registers, positions, pre_norm, shared_relative_table;
  std::string rotary_frequencies;

  // The names from here to `mlp_scale` follow this in a key.
  std::string block;
  std::string attention_norm;
  std::vector<std::string> qkv;        // one matrix or three
  std::string query_bias, value_bias;  // where those are stored separately from the matrix
  std::string query_norm, key_norm, relative_table, attention_inner_norm, attention_out, attention_scale;
  std::string mlp_norm;
  std::vector<std::string> up;  // one matrix, or the two halves of a gated one
  std::string mlp_inner_norm, down, mlp_scale;

  std::string probe;
  std::vector<std::string> pool_qkv;  // as an attention layer's `qkv`
  std::string pool_out, pool_mlp_norm, pool_up, pool_down;
  std::string final_norm, pool_norm, pooler, projection;
  std::string head = "head", distillation_head = "distillation_head";

  bool patch_is_convolution = true;
  bool projection_is_transposed = false;
  bool may_offset_positions = false;  // see the description's `position_offset`
  bool averages_two_tokens = false;   // for the embedding of a distilled model
  // Where the library applies `final_norm`, as the description's key of that name says it.
  std::string final_norm_position = "before_pool";
  bool final_norm_position_varies = false;  // so that a description may state the other
  Json implied = Json::object();            // keys of the description that can have only one value
  // Keys of the description that are required, since they change the result and cannot be inferred.
  std::vector<std::string> required_options;
  std::vector<std::string> ignored_keys;  // patterns of keys that never affect the result

  std::string prefix;  // the prefix of all keys in the checkpoint's first copy of the model
};

// `patch_norm` decides between vit-pytorch's generations when there is no checkpoint.
VitNames find_vit_names(const TensorFile& checkpoint, bool patch_norm);

// Returns the tensor for `key` under the model's prefix, or null.
const StoredTensor* find_model_tensor(const TensorFile& checkpoint, const VitNames& names,
                                      const std::string& key);

}  // namespace diecast
