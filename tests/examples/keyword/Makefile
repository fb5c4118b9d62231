# `make run` builds the firmware and starts it under QEMU. SOUND is a WAV file of 16 bits, 16 kHz and one channel.
ENCO ?= enco
FRONT ?= ../../models/keywords/front_end.tflite
CLASSIFIER ?= ../../models/keywords/classifier.tflite
SOUND ?= ../../models/keywords/no_unknown_yes.wav
# Other models need another folder.
OUT ?= build/cortex-m4

BOARD = ../cortex-m-c
COMPILE = $(ENCO) compile --emit c --target thumbv7em-none-eabihf --cpu cortex-m4 --self-test -o $(OUT)
CFLAGS = -std=c99 -Os -Wall -Wextra -Werror -mcpu=cortex-m4 -mfloat-abi=hard -I$(OUT) -I$(BOARD) -DSOUND='"$(SOUND)"'
LDFLAGS = -T$(BOARD)/link.ld -nostartfiles -Wl,--gc-sections --specs=nano.specs --specs=rdimon.specs -u _printf_float
QEMU = qemu-system-arm -M mps2-an386 -nographic -nic none -semihosting-config enable=on,target=native -icount shift=0

.PHONY: run $(OUT)/firmware.elf

run: $(OUT)/firmware.elf
	$(QEMU) -kernel $<

$(OUT)/libfront.a: $(FRONT)
	$(COMPILE) --name front $<

$(OUT)/libclassifier.a: $(CLASSIFIER)
	$(COMPILE) --name classifier $<

$(OUT)/firmware.elf: main.c microphone.c $(BOARD)/meter.c $(BOARD)/startup.c $(OUT)/libfront.a $(OUT)/libclassifier.a
	arm-none-eabi-gcc $(CFLAGS) $^ $(LDFLAGS) -o $@
