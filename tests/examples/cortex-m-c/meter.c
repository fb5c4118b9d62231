/* With -icount, QEMU's clock moves on by the same time for each instruction, so SysTick counts those. */
#include "meter.h"

#include <stdint.h>
#include <stdio.h>

enum { PAINT = 0xA5, PAINTED_BYTES = 32768, PERIOD = 1 << 24, ROUNDS = 1000000 };

static volatile struct { uint32_t control, reload, current; } *const systick = (volatile void *)0xE000E010;
static volatile uint32_t wraps;

void count_wrap(void) { wraps++; }

static void start_clock(void) {
  wraps = 0;
  systick->reload = PERIOD - 1;
  systick->current = 0;
  systick->control = 7; /* on, with its interrupt, at the core's rate */
}

static uint32_t stop_clock(void) {
  systick->control = 4;
  return wraps * PERIOD + (PERIOD - systick->current) % PERIOD;
}

/* Times a loop of two instructions. */
static double instructions_per_tick(void) {
  uint32_t left = ROUNDS;
  start_clock();
  __asm__ volatile(".syntax unified\n1: subs %0, #1\nbne 1b" : "+l"(left) : : "cc");
  return 2.0 * ROUNDS / stop_clock();
}

int passes(const char *name, self_test *test, void *arena, void *output) {
  void *outputs[] = {output};
  volatile unsigned char *top;
  __asm__ volatile("mov %0, sp" : "=r"(top));
  for (int n = 1; n <= PAINTED_BYTES; n++) top[-n] = PAINT;

  start_clock();
  int status = test(arena, outputs), depth = PAINTED_BYTES;
  uint32_t ticks = stop_clock();
  while (top[-depth] == PAINT) depth--;

  printf("%s: self-test %s in %.0f instructions, with %d bytes of stack\n", name, status == 0 ? "passed" : "FAILED",
         ticks * instructions_per_tick(), depth);
  return status == 0;
}
