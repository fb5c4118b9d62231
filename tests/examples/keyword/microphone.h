/* A source of PCM samples: 16 bits, 16 kHz and one channel. */
#ifndef MICROPHONE_H
#define MICROPHONE_H

#include <stddef.h>
#include <stdint.h>

enum { SAMPLE_RATE = 16000 };

/* Returns whether it has started. */
int microphone_start(void);

/* Waits for the next samples, and returns whether there were that many. */
int microphone_read(int16_t *samples, size_t count);

#endif
