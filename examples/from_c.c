/* Queries a model's shapes through the C interface, and runs it on a gray image. */
#include <stdio.h>
#include <stdlib.h>

#include "classifier.h"

static float* allocate_zeros(const diecast_tensor* tensor) {
  size_t size = 1;
  for (int axis = 0; axis < tensor->rank; ++axis) size *= (size_t)tensor->shape[axis];
  return calloc(size, sizeof(float));
}

int main(void) {
  const diecast_model* model = classifier_c_api();
  diecast_weights* weights = NULL;
  diecast_workspace* workspace = NULL;
  float* image = allocate_zeros(&model->inputs[0]);
  float* logits = allocate_zeros(&model->outputs[0]);
  const void* inputs[] = {image};

  diecast_status status = model->load_weights(CLASSIFIER_WEIGHTS, 0, &weights);
  if (!status.code) status = model->make_workspace((diecast_threads){0}, NULL, 0, &workspace);
  if (!status.code) status = model->run(weights, workspace, inputs, &logits, NULL);
  if (status.code) {
    fprintf(stderr, "%s: %s\n", model->name, status.message);
  } else {
    printf("%s[0] = %g\n", model->outputs[0].name, logits[0]);
  }

  model->free_workspace(workspace);
  model->free_weights(weights);
  free(logits);
  free(image);
  return status.code;
}
