/* Cortex-M firmware that prints the keyword in each second of sound. Its two models share their scratch. */
#include <stdio.h>
#include <string.h>

#include "classifier.h"
#include "front.h"
#include "meter.h"
#include "microphone.h"

/* The front end runs every 20 ms. */
enum { HOPS_PER_SECOND = 50, HOP = SAMPLE_RATE / HOPS_PER_SECOND, CHANNELS = FRONT_OUTPUT_0_ELEMENTS };

static const char *const labels[CLASSIFIER_OUTPUT_0_ELEMENTS] = {"silence", "unknown", "yes", "no"};

/* The self-tests take whole arenas. Later runs use only the scratch, which is a part of that. */
FRONT_ALIGNED static union {
  unsigned char front[FRONT_ARENA_BYTES], classifier[CLASSIFIER_ARENA_BYTES];
} scratch;
/* The front end's estimate of the noise has to outlast the classifier's runs. */
FRONT_ALIGNED static unsigned char front_state[FRONT_STATE_BYTES];

static int16_t samples[FRONT_INPUT_0_ELEMENTS];
static int8_t features[CLASSIFIER_INPUT_0_ELEMENTS], scores[CLASSIFIER_OUTPUT_0_ELEMENTS];

/* Drops the oldest bytes of a buffer, and returns the place for as many new ones. */
static void *slide(void *buffer, size_t bytes, size_t new_bytes) {
  unsigned char *start = buffer;
  memmove(start, start + new_bytes, bytes - new_bytes);
  return start + bytes - new_bytes;
}

static int append_features(void) {
  const void *inputs[] = {samples};
  void *outputs[] = {slide(features, sizeof features, CHANNELS)};
  return front_invoke_with(front_state, &scratch, inputs, outputs);
}

static int print_keyword(void) {
  const void *inputs[] = {features};
  void *outputs[] = {scores};
  int status = classifier_invoke_with(NULL, &scratch, inputs, outputs);
  if (status != 0) return status;

  const classifier_tensor *out = &classifier_outputs[0];
  int best = 0;
  for (int n = 0; n < CLASSIFIER_OUTPUT_0_ELEMENTS; n++) best = scores[n] > scores[best] ? n : best;
  printf("heard %s, with probability %.2f\n", labels[best], (scores[best] - out->zero_point) * out->scale);
  return 0;
}

int main(void) {
  if (!passes("front", front_self_test, &scratch, features)) return 1;
  if (!passes("classifier", classifier_self_test, &scratch, scores)) return 1;
  if (front_init_state(front_state) != 0 || classifier_init_state(NULL) != 0 || !microphone_start()) return 1;

  for (unsigned hops = 1; microphone_read(slide(samples, sizeof samples, HOP * sizeof *samples), HOP); hops++) {
    if (append_features() != 0) return 1;
    if (hops % HOPS_PER_SECOND == 0 && print_keyword() != 0) return 1;
  }
  return 0;
}
