#define NET_ERROR_WEIGHTS 6 /* the image is damaged or was made for other code, or none has been accepted */

/* Checks the processor and the image of the weights, and resets the state. The arena has NET_ARENA_BYTES, aligned
   to NET_ARENA_ALIGN. The image is aligned to NET_WEIGHTS_ALIGN, and is read where it lies until the next call. */
int net_init(void *arena, const void *weights, size_t bytes);
int net_init_state(void *state, const void *weights, size_t bytes);

/* Describes the tensors, whose scales and zero points come with the weights. It takes the arena or the state. */
int net_tensors(void *state, net_tensor inputs[NET_INPUT_COUNT], net_tensor outputs[NET_OUTPUT_COUNT]);
