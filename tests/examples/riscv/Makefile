# `make run` builds firmware for an RV32IMC core, such as an ESP32-C3's, and starts it under QEMU.
ENCO ?= enco
MODEL ?= ../../models/shapes.tflite
CFLAGS = -std=c99 -Os -Wall -Wextra -Werror -march=rv32imc_zicsr -mabi=ilp32 -ffreestanding -Ibuild

.PHONY: run build/libnet.a

run: build/firmware.elf
	qemu-system-riscv32 -M virt -bios none -nographic -nic none -icount shift=0 -kernel $<

build/libnet.a:
	$(ENCO) compile $(MODEL) --emit c --name net --target riscv32imc-unknown-none-elf --self-test -o build

build/firmware.elf: main.c build/libnet.a
	riscv64-unknown-elf-gcc $(CFLAGS) $^ -Tlink.ld -nostdlib -Wl,--gc-sections,--no-warn-rwx-segments -o $@
