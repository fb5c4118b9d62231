/* The assembler looks for the file in the working folder, and in those that -I names. */

	.section .rodata.net_data, "a"
	.balign 64
	.globl net_data
	.hidden net_data
	.type net_data, %object
net_data:
	.incbin "NAME.bin"
	.size net_data, . - net_data

	.section .note.GNU-stack, "", %progbits
