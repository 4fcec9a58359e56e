// GCC 12.2 for AArch64 reads the stride of the second view before anything has written it.
//
// Both `sequences` get the same stack slot, and each starts by zeroing its last 28 bytes. The postreload pass
// deletes the second zeroing, since the bytes are zero already. What is left is a store to a
// Sequences<float>, which cannot alias a Rows<const float>, so the scheduler moves the load in front of it.
#ifdef WITH_WORKAROUND
#include "runtime/cpu/workarounds.h"
#endif

template <class T>
struct Rows {
  T* data;
  int count;
  long stride;
};

template <class T>
struct Sequences {
  Rows<T> first;
  int count;
  long stride;
};

template <class T>
Rows<T> one_row(T* data) {
  Sequences<T> sequences{{data, 1, 0}, 1, 0};
  return sequences.first;
}

template <class T>
Rows<T> rows(T* data, int count) {
  Sequences<T> sequences{{data, 1, 0}, 1, 0};
  sequences.first = {data, count, 32};
  return sequences.first;
}

[[gnu::noipa]] long stride_of_second(Rows<float>, Rows<const float> second) { return second.stride; }

// The large frame and the divisions delay the zeroing, which makes the scheduler hoist the load.
[[gnu::noipa]] long pass_views(float* const* out, const float* in, int count) {
  char frame[600];
  asm("" : : "r"(frame));
  return stride_of_second(rows(*out, count / 5), one_row(in + count / 7));
}

[[gnu::noipa]] void dirty_the_stack() {
  volatile char bytes[1024];
  for (volatile char& byte : bytes) byte = 1;
}

int main() {
  float value = 0;
  float* const out = &value;
  dirty_the_stack();
  return pass_views(&out, &value, 5) == 0 ? 0 : 1;
}
