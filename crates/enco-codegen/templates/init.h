
/* Checks the processor and resets the state. The arena has NET_ARENA_BYTES, aligned to NET_ARENA_ALIGN. */
int net_init(void *arena);
int net_init_state(void *state);

extern const net_tensor net_inputs[], net_outputs[];
