/* Draws a disc, and asks the sample model what it is. */
#include <stdio.h>

#include "shapes.h"

static const char *const labels[] = {"circle", "square", "triangle", "cross"};

SHAPES_ALIGNED static unsigned char arena[SHAPES_ARENA_BYTES];
static int8_t image[SHAPES_INPUT_0_ELEMENTS], scores[SHAPES_OUTPUT_0_ELEMENTS];

int main(void) {
  const shapes_tensor *in = &shapes_inputs[0], *out = &shapes_outputs[0];
  for (int n = 0; n < SHAPES_INPUT_0_ELEMENTS; n++) {
    int x = n / 3 % 32 - 16, y = n / 3 / 32 - 16;
    float brightness = x * x + y * y < 80 ? 0.7f : 0.2f;
    image[n] = (int8_t)((int)(brightness / in->scale + 0.5f) + in->zero_point);
  }

  const void *inputs[] = {image};
  void *outputs[] = {scores};
  if (shapes_init(arena) != 0 || shapes_invoke(arena, inputs, outputs) != 0) return 1;
  shapes_release(arena);

  int best = 0;
  for (int n = 0; n < SHAPES_OUTPUT_0_ELEMENTS; n++) best = scores[n] > scores[best] ? n : best;
  printf("%s, with probability %.2f\n", labels[best], (scores[best] - out->zero_point) * out->scale);
  return 0;
}
