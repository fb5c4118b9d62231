int net_init_state(void *state) {
  if (!fits(state, NET_STATE_BYTES, NET_ARENA_ALIGN)) return NET_ERROR_MEMORY;
  Network *network = new (Network::in(state)) Network();
  const int error = network->init(static_cast<unsigned char *>(state));
  if (error) network->release();
  return error;
}

int net_invoke_with(void *state, void *scratch, const void *const inputs[], void *const outputs[]) {
  Memory memory;
  return memory.bind(state, scratch, inputs, outputs) ? Network::in(state)->run(memory) : NET_ERROR_MEMORY;
}

int net_init(void *arena) { return net_init_state(arena); }

int net_invoke(void *arena, const void *const inputs[], void *const outputs[]) {
  if (!arena) return NET_ERROR_MEMORY;
  return net_invoke_with(arena, static_cast<unsigned char *>(arena) + NET_STATE_BYTES, inputs, outputs);
}

void net_release(void *arena) {
  if (fits(arena, NET_STATE_BYTES, NET_ARENA_ALIGN)) Network::in(arena)->release();
}
