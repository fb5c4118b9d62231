/* Put this before a static arena, scratch or state. */
#ifdef _MSC_VER
#define NET_ALIGNED __declspec(align(NET_ARENA_ALIGN))
#else
#define NET_ALIGNED __attribute__((aligned(NET_ARENA_ALIGN)))
#endif

/* Functions return 0, or one of these. */
#define NET_ERROR_CPU 1       /* the processor lacks an instruction that the code needs */
#define NET_ERROR_MEMORY 2    /* a pointer is null or not aligned */
#define NET_ERROR_VALUE 3     /* an operator is not defined for its operand, as with an index out of range */
#define NET_ERROR_SELF_TEST 4 /* an output is not the host's */
#define NET_ERROR_STATE 5     /* an earlier run failed, and the state has not been reset since */

typedef struct {
  const char *name;
  const char *type; /* as NumPy spells it: "int8", "float32", "bool" */
  size_t rank;
  const size_t *dims;
  size_t bytes;
  float scale; /* 0 if not quantised */
  int32_t zero_point;
} net_tensor;

/* Runs the model once. Tensors are row-major and aligned for their elements, and inputs are left intact.
   No output may overlap another buffer. Calls with different arenas can run at the same time. */
int net_invoke(void *arena, const void *const inputs[], void *const outputs[]);

/* Ends the use of an arena. */
void net_release(void *arena);

/* As net_invoke, with the arena in two parts, each aligned to NET_ARENA_ALIGN. The scratch holds nothing between
   calls, so models can take turns with one. The state may be null if NET_STATE_BYTES is 0. */
int net_invoke_with(void *state, void *scratch, const void *const inputs[], void *const outputs[]);
