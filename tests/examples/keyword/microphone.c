/* QEMU has no microphone, so this reads the host's WAV file SOUND. A board would have its I2S or PDM driver here. */
#include "microphone.h"

#include <stdio.h>
#include <string.h>

enum { RIFF_HEADER_BYTES = 12, PCM = 1 };

static FILE *file;
static size_t samples_left;

static int has_our_format(void) {
  struct { uint16_t encoding, channels; uint32_t rate, bytes_per_second; uint16_t frame_bytes, bits; } format;
  if (fread(&format, sizeof format, 1, file) != 1) return 0;
  return format.encoding == PCM && format.channels == 1 && format.rate == SAMPLE_RATE && format.bits == 16;
}

int microphone_start(void) {
  file = fopen(SOUND, "rb");
  struct { char name[4]; uint32_t bytes; } chunk;
  int is_suitable = 0;
  long next = RIFF_HEADER_BYTES;
  while (file && fseek(file, next, SEEK_SET) == 0 && fread(&chunk, sizeof chunk, 1, file) == 1) {
    if (memcmp(chunk.name, "fmt ", 4) == 0) is_suitable = has_our_format();
    if (memcmp(chunk.name, "data", 4) == 0 && is_suitable) {
      samples_left = chunk.bytes / sizeof(int16_t);
      return 1;
    }
    if (chunk.bytes >= (uint32_t)(INT32_MAX - next) / 2) break;
    next += sizeof chunk + chunk.bytes + chunk.bytes % 2;
  }
  printf("%s is not a WAV file of 16 bits, 16 kHz and one channel\n", SOUND);
  return 0;
}

int microphone_read(int16_t *samples, size_t count) {
  if (count > samples_left) return 0;
  samples_left -= count;
  return fread(samples, sizeof *samples, count, file) == count;
}
