# `make run` builds the firmware and starts it under QEMU. OTHER may be any model with one output.
ENCO ?= enco
CORE ?= cortex-m4
SHAPES = ../../models/shapes.tflite
OTHER ?= $(SHAPES)

# Each core's Rust target, float ABI and board. The micro:bit gets the others' memory.
cortex-m0 = thumbv6m-none-eabi soft microbit -global nrf51-soc.flash-size=0x400000 -global nrf51-soc.sram-size=0x400000
cortex-m3 = thumbv7m-none-eabi soft mps2-an385
cortex-m4 = thumbv7em-none-eabihf hard mps2-an386
cortex-m55 = thumbv8m.main-none-eabihf hard mps3-an547

OUT = build/$(CORE)
COMPILE = $(ENCO) compile --emit c --target $(word 1,$($(CORE))) --cpu $(CORE) --self-test -o $(OUT)
CFLAGS = -std=c99 -Os -Wall -Wextra -Werror -mcpu=$(CORE) -mfloat-abi=$(word 2,$($(CORE))) -I$(OUT)
LDFLAGS = -Tlink.ld -nostartfiles -Wl,--gc-sections --specs=nano.specs --specs=rdimon.specs -u _printf_float
QEMU = qemu-system-arm -nographic -nic none -semihosting-config enable=on,target=native -icount shift=0

.PHONY: run $(OUT)/libother.a

run: $(OUT)/firmware.elf
	$(QEMU) -M $(wordlist 3,9,$($(CORE))) -kernel $<

$(OUT)/libshapes.a: $(SHAPES)
	$(COMPILE) --name shapes $<

$(OUT)/libother.a:
	$(COMPILE) --name other $(OTHER)

$(OUT)/firmware.elf: main.c meter.c startup.c $(OUT)/libshapes.a $(OUT)/libother.a
	arm-none-eabi-gcc $(CFLAGS) $^ $(LDFLAGS) -o $@
