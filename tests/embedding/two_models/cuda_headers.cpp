// The headers of several CUDA and CPU models can be included in one translation unit.
#include <type_traits>

#include "template_embedding_cuda/template_embedding.h"
#include "vit_cuda/vit.h"
#include "vit_ti16/vit_ti16.h"

static_assert(!std::is_same_v<vit::Graph, template_embedding::Graph>);
static_assert(!std::is_same_v<vit::Status, vit_ti16::Status>);
