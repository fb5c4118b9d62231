/* Firmware whose weights lie in slots of flash, which an update over the air can fill. */
#include <stdio.h>

#include "net.h"

enum { FIRST_SLOT = 0x100000, SLOT_BYTES = 0x40000, SLOTS = 4, SIDE = 32 };

static const char *const labels[] = {"circle", "square", "triangle", "cross"};

NET_ALIGNED static unsigned char arena[NET_ARENA_BYTES];
static int8_t image[NET_INPUT_0_ELEMENTS];
static float scores[NET_OUTPUT_0_ELEMENTS];

/* The scales belong to the weights, so they are asked for after each net_init. */
static int classify_a_disc(void) {
  net_tensor in, out;
  if (net_tensors(arena, &in, &out) != 0) return 1;
  for (int n = 0; n < NET_INPUT_0_ELEMENTS; n++) {
    int x = n / 3 % SIDE - SIDE / 2, y = n / 3 / SIDE - SIDE / 2;
    image[n] = (int8_t)((int)((x * x + y * y < 80 ? 0.7f : 0.2f) / in.scale + 0.5f) + in.zero_point);
  }
  const void *inputs[] = {image};
  void *outputs[] = {scores};
  if (net_self_test(arena, outputs) != 0 || net_invoke(arena, inputs, outputs) != 0) return 1;

  int best = 0;
  for (int n = 0; n < NET_OUTPUT_0_ELEMENTS; n++) best = scores[n] > scores[best] ? n : best;
  printf("%s, with probability %.3f\n", labels[best], scores[best]);
  return 0;
}

int main(void) {
  for (int slot = 0; slot < SLOTS; slot++) {
    printf("slot %d: ", slot);
    int status = net_init(arena, (const void *)(FIRST_SLOT + slot * SLOT_BYTES), SLOT_BYTES);
    if (status == NET_ERROR_WEIGHTS) {
      puts("rejected");
    } else if (status != 0 || classify_a_disc() != 0) {
      return 1;
    }
  }
  return 0;
}
