// The parts of a generated model's entry points that every back end shares.
#pragma once

#include <cstdint>
#include <new>

#include "c_api.h"
#include "checksum.h"

namespace DIECAST_NAMESPACE {

// An input whose elements index the rows of a table.
struct Indices {
  const std::int64_t* data;
  long long count;
  std::int64_t limit;
  const char* message;
};

inline diecast_status to_c(Status status) { return {static_cast<int>(status.code), status.message}; }

// Transfers `object` to a C caller, if start(*object) succeeds.
template <class Handle, class Object, class Start>
diecast_status make_handle(Handle** out, Object* object, Start start) {
  const Status status = object ? start(*object) : Status{Code::kBadWorkspace, "out of memory"};
  *out = status.ok() ? reinterpret_cast<Handle*>(object) : nullptr;
  if (!status.ok()) delete object;
  return to_c(status);
}

inline Check check_unless(int trusted) { return trusted ? Check::kHeaderOnly : Check::kContents; }

// The members of the C interface that are the same on every back end. Each adds those for workspaces and
// runs.
template <class Weights, class Workspace>
diecast_model describe_model(const char* name, const char* target, const char* precision,
                             std::span<const diecast_tensor> inputs, std::span<const diecast_tensor> outputs,
                             std::span<const diecast_count> counts) {
  diecast_model model{};
  model.version = 3;
  model.name = name;
  model.target = target;
  model.precision = precision;
  model.inputs = inputs.data();
  model.input_count = static_cast<int>(inputs.size());
  model.outputs = outputs.data();
  model.output_count = static_cast<int>(outputs.size());
  model.counts = counts.data();
  model.count_count = static_cast<int>(counts.size());
  model.load_weights = [](const char* path, int trusted, diecast_weights** out) {
    return make_handle(out, new (std::nothrow) Weights,
                       [&](Weights& weights) { return weights.load(path, check_unless(trusted)); });
  };
  model.view_weights = [](const void* file, std::size_t bytes, int trusted, diecast_weights** out) {
    return make_handle(out, new (std::nothrow) Weights, [&](Weights& weights) {
      return weights.view({static_cast<const std::byte*>(file), bytes}, check_unless(trusted));
    });
  };
  model.free_weights = [](diecast_weights* weights) { delete reinterpret_cast<Weights*>(weights); };
  model.free_workspace = [](diecast_workspace* workspace) { delete reinterpret_cast<Workspace*>(workspace); };
  return model;
}

inline diecast_model with_labels(std::span<const char* const> labels, diecast_model model) {
  model.labels = labels.data();
  model.label_count = static_cast<int>(labels.size());
  return model;
}

// kHow is a Preprocessing of image.h.
template <const auto& kHow>
diecast_model with_preprocessing(diecast_model model) {
  model.preprocess = [](const std::uint8_t* rgb, int height, int width, float* image) {
    if (!image) return to_c({Code::kBadArgument, "an argument is null"});
    return to_c(preprocess(kHow, {rgb, height, width},
                           {image, std::size_t{1} * kHow.channels * kHow.height * kHow.width}));
  };
  return model;
}

}  // namespace DIECAST_NAMESPACE
