/* From reset to main, on an MPS2 board with semihosting. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

extern char stack_top[], data_image[], data_start[], data_end[], bss_start[], bss_end[];
void initialise_monitor_handles(void);
int main(void);

void reset(void) {
  *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* turns the FPU on */
  __asm__ volatile("dsb; isb");
  memcpy(data_start, data_image, data_end - data_start);
  memset(bss_start, 0, bss_end - bss_start);
  initialise_monitor_handles();
  exit(main());
}

static void fault(void) { _Exit(2); }

__attribute__((section(".vectors"), used)) static const struct {
  char *stack;
  void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};
