/* sequences MODEL LENGTH...
 *
 * Runs a text model at each length from several threads, checks that they agree, and prints the last element of each
 * answer. The first input gets the tokens 1, 2, 3 and so on, and any other gets ones. */

#include <pthread.h>
#include <string.h>

#include "check.h"

enum { THREADS = 3, MOST_INPUTS = 3, MOST_LENGTHS = 8, LONGEST = 512 };

typedef struct {
  float *values;
  size_t bytes;
} answer;

static enco_model *model;
static size_t input_count, length_count, lengths[MOST_LENGTHS];
static int64_t tokens[LONGEST], ones[LONGEST];
static answer answers[THREADS][MOST_LENGTHS];

static void *work(void *argument) {
  size_t thread = (size_t)(uintptr_t)argument;
  enco_session *session;
  OK(enco_session_new(model, &session));
  for (size_t turn = 0; turn < length_count; turn++) {
    /* Each thread starts at another length. */
    size_t n = (thread + turn) % length_count;
    size_t dims[] = {1, lengths[n]};
    enco_tensor inputs[MOST_INPUTS];
    for (size_t i = 0; i < input_count; i++) {
      inputs[i] = (enco_tensor){NULL, ENCO_INT64, 2, dims, i == 0 ? tokens : ones, lengths[n] * sizeof(int64_t)};
    }
    const enco_tensor *outputs;
    OK(enco_session_run(session, inputs, input_count, &outputs));
    CHECK(outputs[0].type == ENCO_FLOAT32 && outputs[0].dims[1] == lengths[n]);
    answer *own = &answers[thread][n];
    own->bytes = outputs[0].bytes;
    own->values = malloc(own->bytes);
    OK(enco_session_copy_output(session, 0, own->values, own->bytes));
  }
  enco_session_free(session);
  return NULL;
}

int main(int argc, char **argv) {
  CHECK(argc > 2 && argc - 2 <= MOST_LENGTHS);
  for (int i = 2; i < argc; i++) {
    int length = atoi(argv[i]);
    CHECK(length > 0 && length <= LONGEST);
    lengths[length_count++] = (size_t)length;
  }
  for (int i = 0; i < LONGEST; i++) {
    tokens[i] = i + 1;
    ones[i] = 1;
  }
  const enco_port *ports;
  OK(enco_model_load(argv[1], NULL, &model));
  OK(enco_model_inputs(model, &ports, &input_count));
  CHECK(input_count <= MOST_INPUTS);

  pthread_t threads[THREADS];
  for (uintptr_t t = 0; t < THREADS; t++) CHECK(pthread_create(&threads[t], NULL, work, (void *)t) == 0);
  for (size_t t = 0; t < THREADS; t++) CHECK(pthread_join(threads[t], NULL) == 0);
  enco_model_free(model);

  for (size_t n = 0; n < length_count; n++) {
    answer first = answers[0][n];
    for (size_t t = 1; t < THREADS; t++) {
      CHECK(answers[t][n].bytes == first.bytes && memcmp(answers[t][n].values, first.values, first.bytes) == 0);
      free(answers[t][n].values);
    }
    printf("%zu %.4f\n", lengths[n], first.values[first.bytes / sizeof(float) - 1]);
    free(first.values);
  }
  return 0;
}
