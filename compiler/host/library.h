// A built model, through its C interface. This file needs no MLIR, so that the timer can use it.
#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <memory>
#include <span>

#include "compiler/support/input_error.h"
#include "runtime/c_api.h"

namespace diecast {

class Library {
 public:
  // It stays loaded, since OpenMP's threads outlive any one run.
  Library(const std::filesystem::path& path, const std::string& name)
      : handle_(dlopen(path.c_str(), RTLD_NOW)) {
    model_ = get_function<const diecast_model*()>(name + "_c_api")();
  }

  template <class Function>
  Function* get_function(const std::string& name) const {
    void* const function = handle_ ? dlsym(handle_, name.c_str()) : nullptr;
    if (!function) reject("{}; delete that file, and run again", dlerror());
    return reinterpret_cast<Function*>(function);
  }

  const diecast_model& model() const { return *model_; }

  void load(const std::filesystem::path& weights) {
    weights_ = make_handle(model_->free_weights,
                           [&](auto** out) { return model_->load_weights(weights.c_str(), 0, out); });
  }

  // For weights that were packed in this process.
  void view(std::span<const std::byte> weights) {
    weights_ = make_handle(model_->free_weights, [&](auto** out) {
      return model_->view_weights(weights.data(), weights.size(), 1, out);
    });
  }

  void start(diecast_threads threads, std::span<std::byte> memory = {}) {
    workspace_ = make_handle(model_->free_workspace, [&](auto** out) {
      return model_->make_workspace(threads, memory.data(), memory.size(), out);
    });
  }

  void run(std::span<const void* const> inputs, std::span<float* const> outputs,
           std::span<const int> dynamic_dims) const {
    check(try_run(inputs, outputs, dynamic_dims));
  }

  diecast_status try_run(std::span<const void* const> inputs, std::span<float* const> outputs,
                         std::span<const int> dynamic_dims) const {
    return model_->run(weights_.get(), workspace_.get(), inputs.data(), outputs.data(), dynamic_dims.data());
  }

  void check(diecast_status status) const {
    if (status.code != 0) reject("{}: {}", model_->name, status.message);
  }

 private:
  template <class Handle>
  std::shared_ptr<Handle> make_handle(void (*release)(Handle*), auto make) const {
    Handle* handle = nullptr;
    check(make(&handle));
    return {handle, release};
  }

  void* handle_;
  const diecast_model* model_;
  std::shared_ptr<diecast_weights> weights_;
  std::shared_ptr<diecast_workspace> workspace_;
};

}  // namespace diecast
