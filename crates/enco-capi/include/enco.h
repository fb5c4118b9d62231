/* libenco runs TFLite, circle, ONNX and Caffe models, at any shapes that they allow.
 *
 * A model never changes, and threads may share it. A session has the memory and the state of one line of runs, and
 * serves one thread at a time. Texts are UTF-8. A null pointer is refused unless its function says otherwise. */

#ifndef ENCO_H
#define ENCO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Such as "0.1.0". */
const char *enco_version(void);

/* Errors */

typedef int32_t enco_status;
enum {
  ENCO_OK = 0,
  ENCO_ERROR_ARGUMENT = 1,   /* A pointer, name, type, shape, size or option does not suit. */
  ENCO_ERROR_FILE = 2,       /* A file cannot be read. */
  ENCO_ERROR_MODEL = 3,      /* The model is damaged or uses what enco lacks, or one of its nodes cannot run. */
  ENCO_ERROR_STOPPED = 4,    /* The run was cancelled, or its time ran out. */
  ENCO_ERROR_TORN_STATE = 5, /* An earlier run left the state half updated. Reset the session. */
  ENCO_ERROR_BUSY = 6,       /* Another thread is using the session. */
  ENCO_ERROR_INTERNAL = 7    /* A fault in enco. A session that has given this can only be freed. */
};

/* Why this thread's last failed call failed. It is never null, and lasts until the thread's next failure. */
const char *enco_error_message(void);

/* Tensors */

typedef int32_t enco_type;
enum {
  ENCO_BOOL = 1, /* A byte that holds 0 or 1. */
  ENCO_INT8 = 2,
  ENCO_UINT8 = 3,
  ENCO_INT16 = 4,
  ENCO_UINT16 = 5,
  ENCO_INT32 = 6,
  ENCO_UINT32 = 7,
  ENCO_INT64 = 8,
  ENCO_UINT64 = 9,
  ENCO_FLOAT16 = 10,
  ENCO_FLOAT32 = 11,
  ENCO_FLOAT64 = 12
};

/* Row-major elements, aligned for their type. A quantised tensor has its stored integers. */
typedef struct enco_tensor {
  const char *name; /* Inputs with a null name fill the model's remaining ones in order. */
  enco_type type;
  size_t rank;
  const size_t *dims; /* It may be null if rank is 0. */
  const void *data;   /* It may be null if bytes is 0. */
  size_t bytes;
} enco_tensor;

/* A length or a rank that the model leaves open. */
#define ENCO_OPEN (-1)

typedef struct enco_axis {
  int64_t length;   /* Or ENCO_OPEN. */
  const char *name; /* That of an open length, or "". */
} enco_axis;

/* An input or an output, as the model declares it. */
typedef struct enco_port {
  const char *name;
  enco_type type;
  int64_t rank; /* Or ENCO_OPEN. */
  const enco_axis *axes;
  float scale; /* real = scale * (stored - zero_point). It is 0 unless the tensor is quantised as a whole. */
  int32_t zero_point;
} enco_port;

/* Models */

typedef struct enco_model enco_model;

/* Zero in a field is its default, and a null pointer for the whole is all of them. */
typedef struct enco_options {
  size_t threads;        /* The most that one run uses. The default is one for each core. */
  const char *isa;       /* An instruction set, such as "avx2" or "portable". The default is the best. */
  const char *signature; /* The key of one in a TFLite file. The default is the first subgraph. */
  uint64_t seed;         /* Chooses the numbers that random operators draw. */
  bool frugal;           /* Plans for the least memory, at some cost in time. */
} enco_options;

/* Neither the file nor the bytes are needed afterwards. Caffe models, and ONNX models with external data, need a path.
 * On failure *model is null. */
enco_status enco_model_load(const char *path, const enco_options *options, enco_model **model);
enco_status enco_model_from_bytes(const void *bytes, size_t size, const enco_options *options, enco_model **model);

/* Its sessions go on working. Null is ignored. */
void enco_model_free(enco_model *model);

/* The ports, in order. They last as long as the model. */
enco_status enco_model_inputs(const enco_model *model, const enco_port **ports, size_t *count);
enco_status enco_model_outputs(const enco_model *model, const enco_port **ports, size_t *count);

/* What the file says under this key, or null. It lasts as long as the model. */
const char *enco_model_metadata(const enco_model *model, const char *key);

/* Sessions */

typedef struct enco_session enco_session;

/* On failure *session is null. */
enco_status enco_session_new(const enco_model *model, enco_session **session);

/* Null is ignored. */
void enco_session_free(enco_session *session);

/* Runs once. The inputs are read where they lie, and must not point into this session's outputs. State carries over.
 *
 * Unless outputs is null, *outputs gets one tensor for each of the model's outputs, or null on failure. They belong to
 * the session, and last until it runs again or is freed. */
enco_status enco_session_run(enco_session *session, const enco_tensor *inputs, size_t count,
                             const enco_tensor **outputs);

/* Copies an output of the last run into the caller's buffer, or refuses if that is too small. */
enco_status enco_session_copy_output(enco_session *session, size_t index, void *buffer, size_t capacity);

/* Gives the state its first values again. */
enco_status enco_session_reset(enco_session *session);

/* Runs stop before their next step once this many seconds have passed from now. INFINITY lifts the deadline. */
enco_status enco_session_set_deadline(enco_session *session, double seconds);

/* Stops the run in progress, or else the next one. Any thread may call it. */
enco_status enco_session_cancel(enco_session *session);

#ifdef __cplusplus
}
#endif

#endif
