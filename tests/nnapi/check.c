/* Runs a library that was compiled with `--name net --self-test`.

   check RUNS INPUT.npy... OUTPUT.npy...   compares the last run with the outputs: floats to 1e-4 of their range
   check -MILLISECONDS INPUT.npy...        runs for that long, and prints the median milliseconds of a run */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "net.h"

static const void *inputs[NET_INPUT_COUNT];
static void *outputs[NET_OUTPUT_COUNT];

/* The elements are the end of the file. Each buffer has its own allocation, so that valgrind sees its edges. */
static void *elements(const char *path, size_t bytes) {
  FILE *file = fopen(path, "rb");
  void *buffer = malloc(bytes);
  assert(file && fseek(file, -(long)bytes, SEEK_END) == 0 && fread(buffer, 1, bytes, file) == bytes);
  fclose(file);
  return buffer;
}

static int agrees(const net_tensor *tensor, const void *found, const void *expected) {
  if (strcmp(tensor->type, "float32") != 0) return memcmp(found, expected, tensor->bytes) == 0;
  const float *a = found, *b = expected;
  size_t count = tensor->bytes / sizeof(float), near = 0;
  float range = 0;
  for (size_t n = 0; n < count; n++) range = fmaxf(range, fabsf(b[n]));
  for (size_t n = 0; n < count; n++) near += fabsf(a[n] - b[n]) <= 1e-4f * range;
  return near == count;
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int order(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(void *arena, double period) {
  static double times[1 << 16];
  size_t count = 0;
  for (double start = milliseconds(), end = start + period; start < end && count < 1 << 16;) {
    assert(net_invoke(arena, inputs, outputs) == 0);
    start += times[count++] = milliseconds() - start;
  }
  qsort(times, count, sizeof *times, order);
  return times[count / 2];
}

static void compare(void *arena, int runs, char **paths) {
  assert(net_self_test(arena, outputs) == 0);
  assert(net_invoke(arena, NULL, outputs) == NET_ERROR_MEMORY && net_init((char *)arena + 1) == NET_ERROR_MEMORY);
  while (runs-- > 0) assert(net_invoke(arena, inputs, outputs) == 0);
  for (int n = 0; n < NET_OUTPUT_COUNT; n++) {
    void *expected = elements(paths[n], net_outputs[n].bytes);
    assert(agrees(&net_outputs[n], outputs[n], expected));
    free(expected);
  }
}

int main(int argc, char **argv) {
  const int runs = argc > 1 ? atoi(argv[1]) : 0;
  assert(runs != 0 && argc == 2 + NET_INPUT_COUNT + (runs > 0 ? NET_OUTPUT_COUNT : 0));
  for (int n = 0; n < NET_INPUT_COUNT; n++) inputs[n] = elements(argv[2 + n], net_inputs[n].bytes);
  for (int n = 0; n < NET_OUTPUT_COUNT; n++) outputs[n] = malloc(net_outputs[n].bytes);
  void *arena = aligned_alloc(NET_ARENA_ALIGN, NET_ARENA_BYTES);
  assert(net_init(arena) == 0);
  if (runs > 0) {
    compare(arena, runs, argv + 2 + NET_INPUT_COUNT);
  } else {
    printf("%.6f\n", median(arena, -runs));
  }
  net_release(arena);
  free(arena);
  for (int n = 0; n < NET_INPUT_COUNT; n++) free((void *)inputs[n]);
  for (int n = 0; n < NET_OUTPUT_COUNT; n++) free(outputs[n]);
  return 0;
}
