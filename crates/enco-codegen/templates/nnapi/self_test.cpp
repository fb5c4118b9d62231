int net_self_test(void *arena, void *const outputs[]) {
  unsigned char *state = static_cast<unsigned char *>(arena);
  Memory memory;
  if (!state || !memory.bind(state, state + NET_STATE_BYTES, recorded, outputs)) return NET_ERROR_MEMORY;
  // It compiles subnets of its own, since it cannot know whether the arena has any.
  Network network = Network();
  int error = network.init(state);
  if (!error) error = network.run(memory);
  network.release();
  Network::reset(state);
  return error ? error : matches(memory.outputs) ? 0 : NET_ERROR_SELF_TEST;
}
