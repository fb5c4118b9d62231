# `make run` builds Cortex-M4 firmware for one model, and starts it under QEMU with three images of weights in its
# flash: its own, those of the same network quantised anew, and another network's.
ENCO ?= enco
BOARD = ../cortex-m-c
MODELS = ../../models
SAMPLES = $(wildcard $(MODELS)/float/samples/*)

QUANTIZE = $(ENCO) quantize $(MODELS)/float/shapes.onnx --normalize 0..1
COMPILE = $(ENCO) compile --emit c --name net --target thumbv7em-none-eabihf --cpu cortex-m4 --self-test --weights-image
CFLAGS = -std=c99 -Os -Wall -Wextra -Werror -mcpu=cortex-m4 -mfloat-abi=hard -Ibuild/first
LDFLAGS = -T$(BOARD)/link.ld -nostartfiles -Wl,--gc-sections --specs=nano.specs --specs=rdimon.specs -u _printf_float
slot = -device loader,file=build/$(1)/net.weights,addr=$(2)

.PHONY: run
.SECONDARY:

run: build/firmware.elf build/second/net.weights build/other/net.weights
	qemu-system-arm -M mps2-an386 -nographic -nic none -semihosting-config enable=on,target=native -kernel $< \
	  $(call slot,first,0x100000) $(call slot,second,0x140000) $(call slot,other,0x180000)

build/first.onnx:
	$(QUANTIZE) --samples $(MODELS)/float/samples -o $@

build/second.onnx:
	mkdir -p build/fewer && cp $(wordlist 1,14,$(SAMPLES)) build/fewer
	$(QUANTIZE) --samples build/fewer -o $@

build/%/net.weights: build/%.onnx
	$(COMPILE) --integer-io $< -o $(@D)

build/other/net.weights:
	$(COMPILE) $(MODELS)/shapes.tflite -o $(@D)

build/firmware.elf: main.c build/first/net.weights
	arm-none-eabi-gcc $(CFLAGS) $< $(BOARD)/startup.c $(BOARD)/meter.c build/first/libnet.a $(LDFLAGS) -o $@
