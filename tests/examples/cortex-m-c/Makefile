# `make run` builds the firmware and starts it under QEMU. OTHER may be any model with one output.
ENCO ?= enco
SHAPES = ../../models/shapes.tflite
OTHER ?= $(SHAPES)

COMPILE = $(ENCO) compile --emit c --target thumbv7em-none-eabihf --cpu cortex-m4 --self-test -o generated
CFLAGS = -std=c99 -Os -Wall -Wextra -Werror -mcpu=cortex-m4 -mfloat-abi=hard -Igenerated
LDFLAGS = -Tlink.ld -nostartfiles -Wl,--gc-sections --specs=nano.specs --specs=rdimon.specs -u _printf_float

.PHONY: run models

run: build/firmware.elf
	qemu-system-arm -M mps2-an386 -nographic -nic none -semihosting-config enable=on,target=native -kernel $<

models:
	$(COMPILE) --name shapes $(SHAPES)
	$(COMPILE) --name other $(OTHER)

build/firmware.elf: main.c startup.c link.ld models
	mkdir -p build
	arm-none-eabi-gcc $(CFLAGS) main.c startup.c generated/libshapes.a generated/libother.a $(LDFLAGS) -o $@
