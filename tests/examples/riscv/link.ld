/* QEMU's board `virt` starts at the first byte of its memory, which it has loaded and zeroed. */
ENTRY(reset)
SECTIONS {
  . = 0x80000000;
  .text : { KEEP(*(.reset)) *(.text*) }
  .rodata : { *(.rodata*) *(.srodata*) }
  .bss : { *(.sbss*) *(.bss*) }
  stack_top = ALIGN(16) + 8K;
}
