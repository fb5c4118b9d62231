/* RISC-V firmware with no C library, which runs a model's self-test and counts its instructions. */
#include "net.h"

static volatile char *const uart = (volatile char *)0x10000000;
static volatile uint32_t *const power = (volatile uint32_t *)0x100000;
enum { OFF = 0x5555, OFF_WITH_FAILURE = 0x13333 };

NET_ALIGNED static unsigned char arena[NET_ARENA_BYTES], output[NET_OUTPUT_0_BYTES];

static void print(const char *text) {
  while (*text) *uart = *text++;
}

static void print_number(uint32_t number) {
  if (number >= 10) print_number(number / 10);
  *uart = (char)('0' + number % 10);
}

static uint32_t instructions(void) {
  uint32_t count;
  __asm__ volatile("csrr %0, minstret" : "=r"(count));
  return count;
}

void net_on_panic(void) {
  print("the library panicked\n");
  *power = OFF_WITH_FAILURE;
}

void start(void) {
  void *outputs[] = {output};
  uint32_t before = instructions();
  int status = net_self_test(arena, outputs);
  uint32_t count = instructions() - before;
  if (status == 0) {
    print("self-test passed in ");
    print_number(count);
    print(" instructions\n");
  } else {
    const char *layer = net_first_wrong_layer(arena, outputs);
    print("self-test FAILED at ");
    print(layer ? layer : "the output");
    print("\n");
  }
  *power = status == 0 ? OFF : OFF_WITH_FAILURE;
}

__asm__(".section .reset, \"ax\"\n.global reset\nreset:\n  la sp, stack_top\n  j start\n.previous");
