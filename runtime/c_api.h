/* The plain C interface that every generated model has, for callers in C, Rust, Go or Python. */
#ifndef DIECAST_C_API_H
#define DIECAST_C_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define DIECAST_C_API extern "C" __attribute__((visibility("default")))
#else
#define DIECAST_C_API
#endif

/* Zero is success; status.h lists the other codes. The message never needs freeing. */
typedef struct diecast_status {
  int code;
  const char* message;
} diecast_status;

/* A size that each run gives anew, from 1 to `bound`. */
typedef struct diecast_count {
  const char* name;
  int bound;
} diecast_count;

/* A dense, row-major input or output. */
typedef struct diecast_tensor {
  const char* name;
  const char* dtype; /* "F32" or "I64" */
  int rank;
  int64_t shape[8]; /* with each count at its bound */
  int count[8];     /* for each axis, its index in `counts`, or -1 if its size is fixed */
} diecast_tensor;

/* All zero means OpenMP's threads, as many as it would use by itself, within a container's CPU quota. */
typedef struct diecast_threads {
  int count;
  /* The host's own pool: calls work(job, worker) once for each worker in [0, workers), on any
   * threads and in any order, and returns when all of them have. */
  void (*launch)(void* pool, int workers, void (*work)(void* job, int worker), void* job);
  void* pool;
  /* Called with `pool` on the caller's thread after each step of the model, for profiling. */
  void (*after_step)(void* pool);
} diecast_threads;

typedef struct diecast_weights diecast_weights;
typedef struct diecast_workspace diecast_workspace;

typedef struct diecast_model {
  int version; /* 3; later versions only append members */
  const char *name, *target, *precision;
  int input_count, output_count, count_count;
  const diecast_tensor *inputs, *outputs;
  const diecast_count* counts;

  /* `trusted` skips the checksum. Viewed bytes must be 64-byte aligned and outlive the weights. */
  diecast_status (*load_weights)(const char* path, int trusted, diecast_weights** weights);
  diecast_status (*view_weights)(const void* file, size_t bytes, int trusted, diecast_weights** weights);
  void (*free_weights)(diecast_weights* weights);

  /* A workspace borrows `memory`, or reserves its own if that is null. */
  size_t (*workspace_bytes)(int threads);
  diecast_status (*make_workspace)(diecast_threads threads, void* memory, size_t bytes,
                                   diecast_workspace** workspace);
  void (*free_workspace)(diecast_workspace* workspace);

  /* Each array is in the order of the model's list. `counts` may be null if there are none. */
  diecast_status (*run)(const diecast_weights* weights, diecast_workspace* workspace,
                        const void* const* inputs, float* const* outputs, const int* counts);

  /* Null except on CUDA. There a workspace borrows device memory, and `run` still takes the host's
   * tensors: it copies them and waits. `enqueue` takes the device's, and only enqueues on `stream`,
   * a cudaStream_t. `wait` waits for that, and tells how the workspace's last run ended. */
  diecast_status (*enqueue)(const diecast_weights* weights, diecast_workspace* workspace,
                            const void* const* inputs, float* const* outputs, const int* counts,
                            void* stream);
  diecast_status (*wait)(diecast_workspace* workspace, void* stream);

  /* From version 2. The name of each class, if the model has them. */
  int label_count;
  const char* const* labels;
  /* Null if the model does not say how. Makes one image of the input from rows of 8-bit RGB, on the host. */
  diecast_status (*preprocess)(const uint8_t* rgb, int height, int width, float* image);

  /* From version 3, and null except on CUDA. `replay` is `enqueue` for tensors of any alignment, in any
   * memory: it copies them through buffers of the workspace, and from the second run with the same weights
   * and counts it launches one graph. It waits only if the model can report an overflow or a stray index. A
   * stream that is being captured needs `enqueue`. Weights and workspaces belong to the `current_device` of
   * their making. */
  diecast_status (*replay)(const diecast_weights* weights, diecast_workspace* workspace,
                           const void* const* inputs, float* const* outputs, const int* counts, void* stream);
  diecast_status (*current_device)(int* device);
} diecast_model;

#endif
