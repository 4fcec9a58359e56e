// `run --attention-map`: the attention of a ViT's class token in its last block.
#pragma once

#include "compiler/host/batch.h"

namespace diecast {

void draw_attention(const std::filesystem::path& file, const Compilation& compilation, const HostTensor& map,
                    const std::filesystem::path& image);

}  // namespace diecast
