/* PReLU on contiguous arrays of rows by channels, for float and for double. */
#include <stddef.h>

#define DEFINE(T, NAME)                                                                      \
  void prelu_##NAME(size_t rows, size_t channels, const T *x, const T *slope, T *y) {        \
    for (size_t i = 0; i < rows * channels; i++)                                             \
      y[i] = x[i] < 0 ? x[i] * slope[i % channels] : x[i];                                   \
  }                                                                                          \
                                                                                             \
  void prelu_backward_##NAME(size_t rows, size_t channels, const T *dy, const T *x,          \
                             const T *slope, T *dx, T *dslope) {                             \
    for (size_t c = 0; c < channels; c++) {                                                  \
      double sum = 0;                                                                        \
      for (size_t i = c; i < rows * channels; i += channels) {                               \
        dx[i] = x[i] < 0 ? dy[i] * slope[c] : dy[i];                                         \
        if (x[i] < 0) sum += (double)dy[i] * x[i];                                           \
      }                                                                                      \
      dslope[c] = (T)sum;                                                                    \
    }                                                                                        \
  }

DEFINE(float, float32)
DEFINE(double, float64)
