/* Holds the library to what its header says. It runs in tests/models. */

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "check.h"

/* It takes as long as it is told to, and gives the sum of the limits of all runs that came to an end. */
static const char COUNT[] =
    "input %limit: int64[]\n"
    "const %yes: bool[] = 1\n"
    "const %zero: int64[] = 0\n"
    "const %one: int64[] = 1\n"
    "state %total: int64[]\n"
    "%count = loop 1 %limit, %yes, %zero {\n"
    "  input %round: int64[]\n"
    "  input %go: bool[]\n"
    "  input %old: int64[]\n"
    "  %new = Binary(kind: Add) %old, %one\n"
    "  output %go\n"
    "  output %new\n"
    "}\n"
    "%sum = Binary(kind: Add) %count, %total\n"
    "%total = copy %sum\n"
    "output %sum\n";
static const int64_t AGES = INT32_MAX;

static enco_model *from_text(const char *text) {
  enco_model *model;
  OK(enco_model_from_bytes(text, strlen(text), NULL, &model));
  return model;
}

/* The session outlives its model. */
static enco_session *session_of(enco_model *model) {
  enco_session *session;
  OK(enco_session_new(model, &session));
  enco_model_free(model);
  return session;
}

static void loading(void) {
  enco_model *model;
  CHECK(*enco_error_message() == '\0' && *enco_version() != '\0');
  CHECK(enco_model_load("missing.onnx", NULL, &model) == ENCO_ERROR_FILE && model == NULL);
  CHECK(strstr(enco_error_message(), "missing.onnx"));
  CHECK(enco_model_load("README.md", NULL, &model) == ENCO_ERROR_MODEL);
  CHECK(enco_model_from_bytes(NULL, 0, NULL, &model) == ENCO_ERROR_MODEL);
  CHECK(enco_model_from_bytes(NULL, 1, NULL, &model) == ENCO_ERROR_ARGUMENT);
  CHECK(enco_model_load(NULL, NULL, &model) == ENCO_ERROR_ARGUMENT);
  CHECK(enco_model_load("shapes.tflite", NULL, NULL) == ENCO_ERROR_ARGUMENT);
  CHECK(enco_model_load("shapes.tflite", &(enco_options){.isa = "z80"}, &model) == ENCO_ERROR_ARGUMENT);
  CHECK(enco_session_run(NULL, NULL, 0, NULL) == ENCO_ERROR_ARGUMENT);
  enco_model_free(NULL);
  enco_session_free(NULL);
}

static void ports(void) {
  enco_model *model;
  const enco_port *ports;
  size_t count;
  OK(enco_model_load("shapes.tflite", NULL, &model));
  OK(enco_model_outputs(model, &ports, &count));
  CHECK(count == 1 && strcmp(ports->name, "probabilities") == 0 && ports->axes[1].length == 4);
  CHECK(ports->scale == 1.0f / 256 && ports->zero_point == -128);
  CHECK(strcmp(enco_model_metadata(model, "min_runtime_version"), "2.0.0") == 0);
  CHECK(enco_model_metadata(model, "other") == NULL);
  enco_model_free(model);

  model = from_text("input %x: float32 dims [n]\ninput %y: float32 dims any\noutput %x");
  OK(enco_model_inputs(model, &ports, &count));
  CHECK(count == 2 && ports[0].rank == 1 && ports[1].rank == ENCO_OPEN && ports[0].scale == 0);
  CHECK(ports[0].axes->length == ENCO_OPEN && strcmp(ports[0].axes->name, "n") == 0);
  enco_model_free(model);
}

static void types(void) {
  const struct {
    const char *name;
    enco_type type;
  } all[] = {{"bool", ENCO_BOOL},     {"int8", ENCO_INT8},       {"uint8", ENCO_UINT8},     {"int16", ENCO_INT16},
             {"uint16", ENCO_UINT16}, {"int32", ENCO_INT32},     {"uint32", ENCO_UINT32},   {"int64", ENCO_INT64},
             {"uint64", ENCO_UINT64}, {"float16", ENCO_FLOAT16}, {"float32", ENCO_FLOAT32}, {"float64", ENCO_FLOAT64}};
  for (size_t n = 0; n < sizeof all / sizeof *all; n++) {
    char text[64];
    snprintf(text, sizeof text, "input %%x: %s[]\noutput %%x", all[n].name);
    enco_model *model = from_text(text);
    const enco_port *port;
    size_t count;
    OK(enco_model_inputs(model, &port, &count));
    CHECK(port->type == all[n].type);
    enco_model_free(model);
  }
}

static void tensors(void) {
  enco_model *model;
  OK(enco_model_load("signatures.tflite", &(enco_options){1, "portable", "subtract", 0, true}, &model));
  enco_session *session = session_of(model);
  const size_t dims[] = {1, 2};
  const float a[] = {5, 8};
  const float b[] = {1, 2};
  enco_tensor inputs[] = {{"a", ENCO_FLOAT32, 2, dims, a, sizeof a}, {NULL, ENCO_FLOAT32, 2, dims, b, sizeof b}};
  const enco_tensor *outputs;
  float y[2];
  OK(enco_session_run(session, inputs, 2, &outputs));
  CHECK(strcmp(outputs->name, "difference") == 0 && outputs->rank == 2 && outputs->bytes == sizeof y);
  CHECK(enco_session_copy_output(session, 0, y, sizeof y - 1) == ENCO_ERROR_ARGUMENT);
  CHECK(enco_session_copy_output(session, 0, NULL, sizeof y) == ENCO_ERROR_ARGUMENT);
  CHECK(enco_session_copy_output(session, 1, y, sizeof y) == ENCO_ERROR_ARGUMENT);
  OK(enco_session_copy_output(session, 0, y, sizeof y));
  CHECK(y[0] == 4 && y[1] == 6);

  const size_t vast[] = {SIZE_MAX, 2};
  const enco_tensor wrong[] = {
      {"a", ENCO_FLOAT32, 2, dims, outputs->data, sizeof a},
      {"c", ENCO_FLOAT32, 2, dims, a, sizeof a},
      {"\xff", ENCO_FLOAT32, 2, dims, a, sizeof a},
      {"a", 0, 2, dims, a, sizeof a},
      {"a", ENCO_INT32, 2, dims, a, sizeof a},
      {"a", ENCO_FLOAT32, 1, dims + 1, a, sizeof a},
      {"a", ENCO_FLOAT32, 2, NULL, a, sizeof a},
      {"a", ENCO_FLOAT32, 2, vast, a, SIZE_MAX},
      {"a", ENCO_FLOAT32, 2, dims, NULL, sizeof a},
      {"a", ENCO_FLOAT32, 2, dims, (const char *)a + 1, sizeof a},
      {"a", ENCO_FLOAT32, 2, dims, a, sizeof *a},
  };
  for (size_t n = 0; n < sizeof wrong / sizeof *wrong; n++) {
    inputs[0] = wrong[n];
    CHECK(enco_session_run(session, inputs, 2, &outputs) == ENCO_ERROR_ARGUMENT && outputs == NULL);
    CHECK(enco_session_copy_output(session, 0, y, sizeof y) == ENCO_ERROR_ARGUMENT);
  }
  enco_session_free(session);
}

/* The total, or the status negated. */
static int64_t count(enco_session *session, int64_t limit) {
  const enco_tensor input = {NULL, ENCO_INT64, 0, NULL, &limit, sizeof limit};
  const enco_tensor *output;
  enco_status status = enco_session_run(session, &input, 1, &output);
  return status == ENCO_OK ? *(const int64_t *)output->data : -status;
}

static void *count_for_ages(void *session) {
  int64_t outcome;
  do outcome = count(session, AGES);
  while (outcome == -ENCO_ERROR_BUSY);
  CHECK(outcome == -ENCO_ERROR_STOPPED);
  return NULL;
}

static void state_and_stopping(void) {
  enco_session *session = session_of(from_text(COUNT));
  CHECK(count(session, 2) == 2 && count(session, 3) == 5);
  OK(enco_session_reset(session));
  CHECK(count(session, 3) == 3);

  CHECK(enco_session_set_deadline(session, NAN) == ENCO_ERROR_ARGUMENT);
  OK(enco_session_set_deadline(session, 0.01));
  CHECK(count(session, AGES) == -ENCO_ERROR_STOPPED);
  OK(enco_session_set_deadline(session, INFINITY));

  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, count_for_ages, session) == 0);
  while (enco_session_set_deadline(session, INFINITY) != ENCO_ERROR_BUSY) sched_yield();
  OK(enco_session_cancel(session));
  CHECK(pthread_join(thread, NULL) == 0);
  CHECK(count(session, 1) == 4);
  enco_session_free(session);
}

int main(void) {
  loading();
  ports();
  types();
  tensors();
  state_and_stopping();
  return 0;
}
