/* Holds a library that was compiled with `--name net --self-test` to its header. It is both C99 and C++, and
   suits any model with one input and one output. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "net.h"

NET_ALIGNED static unsigned char arena[NET_ARENA_BYTES + 1];
NET_ALIGNED static unsigned char state[NET_STATE_BYTES + 1];
NET_ALIGNED static unsigned char scratch[NET_SCRATCH_BYTES];
NET_ALIGNED static unsigned char input[NET_INPUT_0_BYTES];
NET_ALIGNED static unsigned char whole[NET_OUTPUT_0_BYTES];
NET_ALIGNED static unsigned char apart[NET_OUTPUT_0_BYTES];

int main(void) {
  const void *inputs[] = {input};
  void *into_whole[] = {whole}, *into_apart[] = {apart}, *nowhere[] = {NULL};
  if (net_init(arena) == NET_ERROR_CPU) {
    assert(net_invoke(arena, inputs, into_whole) == NET_ERROR_CPU);
    puts("this processor lacks instructions that the library needs");
    return 1;
  }
  assert(net_inputs[0].bytes == sizeof input && net_outputs[0].bytes == sizeof whole);
  assert(net_self_test(arena, into_whole) == 0);

  assert(net_init(arena) == 0 && net_init_state(state) == 0);
  for (int run = 0; run < 2; run++) {
    memset(input, 40 + run, sizeof input);
    memset(scratch, 0xA5, sizeof scratch);
    assert(net_invoke(arena, inputs, into_whole) == 0);
    assert(net_invoke_with(state, scratch, inputs, into_apart) == 0);
    assert(memcmp(whole, apart, sizeof whole) == 0);
  }

  assert(net_init(NULL) == NET_ERROR_MEMORY && net_init(arena + 1) == NET_ERROR_MEMORY);
  assert(net_invoke(NULL, inputs, into_whole) == NET_ERROR_MEMORY);
  assert(net_invoke(arena, NULL, into_whole) == NET_ERROR_MEMORY);
  assert(net_invoke(arena, inputs, nowhere) == NET_ERROR_MEMORY);
  net_release(arena);
  printf("the library for \"%s\" keeps to its header\n", net_inputs[0].name);
  return 0;
}
