/* Checks what a library offers for bringing a board up. It takes the image of the sample's weights. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"

NET_ALIGNED static unsigned char arena[NET_ARENA_BYTES], weights[1 << 16], input[NET_INPUT_0_BYTES], output[NET_OUTPUT_0_BYTES];
static int calls[NET_LAYER_COUNT], is_inside;

void net_on_layer(size_t layer, int has_ended) {
  assert(layer < NET_LAYER_COUNT && is_inside == has_ended);
  is_inside = !has_ended;
  calls[layer]++;
}

void net_on_panic(void) {
  puts("the hooks work");
  exit(0);
}

/* The library's own panic handler, under another name. */
void begin_panic(void);

int main(int count, char **arguments) {
  const void *inputs[] = {input};
  void *outputs[] = {output};
  size_t bytes = fread(weights, 1, sizeof weights, fopen(arguments[count - 1], "rb"));
  assert(net_invoke(arena, inputs, outputs) == NET_ERROR_WEIGHTS);
  assert(net_init(arena, weights, bytes - 1) == NET_ERROR_WEIGHTS);
  assert(net_init(arena, weights, bytes) == 0 && net_invoke(arena, inputs, outputs) == 0);
  for (int layer = 0; layer < NET_LAYER_COUNT; layer++) assert(calls[layer] >= 2);
  assert(net_self_test(arena, outputs) == 0 && net_first_wrong_layer(arena, outputs) == NULL);

  /* The flash goes bad under the first layer's filters. */
  memset(weights + 128, 0x55, 128);
  assert(net_first_wrong_layer(arena, outputs) == net_layers[0]);
  assert(net_init(arena, weights, bytes) == NET_ERROR_WEIGHTS && net_invoke(arena, inputs, outputs) == NET_ERROR_WEIGHTS);
  begin_panic();
  return 1;
}
