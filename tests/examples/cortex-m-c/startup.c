/* From reset to main, on a board with semihosting. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "meter.h"

extern char stack_top[], data_image[], data_start[], data_end[], bss_start[], bss_end[];
void initialise_monitor_handles(void);
int main(void);

void reset(void) {
#ifdef __ARM_FP
  *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* turns the FPU on, and Helium with it */
  __asm__ volatile("dsb; isb");
#endif
  memcpy(data_start, data_image, data_end - data_start);
  memset(bss_start, 0, bss_end - bss_start);
  initialise_monitor_handles();
  exit(main());
}

static void fault(void) { _Exit(2); }

__attribute__((section(".vectors"), used)) static const struct {
  char *stack;
  void (*reset)(void), (*nmi)(void), (*hard_fault)(void), (*unused[11])(void), (*systick)(void);
} vectors = {stack_top, reset, fault, fault, {0}, count_wrap};
