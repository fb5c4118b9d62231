/* Cortex-M firmware with two models, which take turns with one block of memory. */
#include <stdio.h>

#include "meter.h"
#include "other.h"
#include "shapes.h"

static const char *const labels[] = {"circle", "square", "triangle", "cross"};

SHAPES_ALIGNED static union {
  unsigned char shapes[SHAPES_ARENA_BYTES], other[OTHER_ARENA_BYTES];
} shared;
static int8_t image[SHAPES_INPUT_0_ELEMENTS], scores[SHAPES_OUTPUT_0_ELEMENTS];
OTHER_ALIGNED static unsigned char other_output[OTHER_OUTPUT_0_BYTES];

int main(void) {
  if (!passes("shapes", shapes_self_test, &shared, scores)) return 1;
  if (!passes("other", other_self_test, &shared, other_output)) {
    const char *layer = other_first_wrong_layer(&shared, (void *[]){other_output});
    printf("it departs at %s\n", layer ? layer : "the output");
    return 1;
  }

  const shapes_tensor *in = &shapes_inputs[0], *out = &shapes_outputs[0];
  for (int n = 0; n < SHAPES_INPUT_0_ELEMENTS; n++) {
    int x = n / 3 % 32 - 16, y = n / 3 / 32 - 16;
    image[n] = (int8_t)((int)((x * x + y * y < 80 ? 0.7f : 0.2f) / in->scale + 0.5f) + in->zero_point);
  }

  /* This model has no state, so it does not matter that the other has used the memory. */
  const void *inputs[] = {image};
  void *outputs[] = {scores};
  if (shapes_init_state(NULL) != 0 || shapes_invoke_with(NULL, &shared, inputs, outputs) != 0) return 1;

  int best = 0;
  for (int n = 0; n < SHAPES_OUTPUT_0_ELEMENTS; n++) best = scores[n] > scores[best] ? n : best;
  printf("%s, with probability %.2f\n", labels[best], (scores[best] - out->zero_point) * out->scale);
  return 0;
}
