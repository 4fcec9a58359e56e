// A host-only C++ caller, which must link and get error statuses with or without a GPU.
#include <cstring>

#include "model.h"

int main() {
  const diecast_model* const api = model_c_api();
  diecast_weights* weights = nullptr;
  const diecast_status missing = api->load_weights("no such file", 0, &weights);
  model::Graph graph;
  const bool rejected =
      missing.code == static_cast<int>(model::diecast::Code::kCannotRead) && !graph.launch(nullptr).ok();
  return rejected && std::strcmp(api->target, "cuda") == 0 ? 0 : 1;
}
