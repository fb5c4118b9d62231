// Lets each call of NNAPI fail in turn, and expects to hear of it. Under valgrind that also shows what a failure leaks.
// The library's source is included, so that macros can come between it and NNAPI.
#include <cassert>
#include <cstdio>

#include "neurun/NeuralNetworks.h"

static int calls, doomed;
#define OR_FAIL(call) (++calls == doomed ? ANEURALNETWORKS_DEAD_OBJECT : call)
#define ANeuralNetworksModel_create(...) OR_FAIL(ANeuralNetworksModel_create(__VA_ARGS__))
#define ANeuralNetworksModel_addOperand(...) OR_FAIL(ANeuralNetworksModel_addOperand(__VA_ARGS__))
#define ANeuralNetworksModel_setOperandValue(...) OR_FAIL(ANeuralNetworksModel_setOperandValue(__VA_ARGS__))
#define ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(...) \
  OR_FAIL(ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(__VA_ARGS__))
#define ANeuralNetworksModel_addOperation(...) OR_FAIL(ANeuralNetworksModel_addOperation(__VA_ARGS__))
#define ANeuralNetworksModel_identifyInputsAndOutputs(...) \
  OR_FAIL(ANeuralNetworksModel_identifyInputsAndOutputs(__VA_ARGS__))
#define ANeuralNetworksModel_finish(...) OR_FAIL(ANeuralNetworksModel_finish(__VA_ARGS__))
#define ANeuralNetworksCompilation_create(...) OR_FAIL(ANeuralNetworksCompilation_create(__VA_ARGS__))
#define ANeuralNetworksCompilation_finish(...) OR_FAIL(ANeuralNetworksCompilation_finish(__VA_ARGS__))
#define ANeuralNetworksExecution_create(...) OR_FAIL(ANeuralNetworksExecution_create(__VA_ARGS__))
#define ANeuralNetworksExecution_setInput(...) OR_FAIL(ANeuralNetworksExecution_setInput(__VA_ARGS__))
#define ANeuralNetworksExecution_setOutput(...) OR_FAIL(ANeuralNetworksExecution_setOutput(__VA_ARGS__))
#define ANeuralNetworksExecution_compute(...) OR_FAIL(ANeuralNetworksExecution_compute(__VA_ARGS__))
#include "net.cpp"

NET_ALIGNED static unsigned char arena[NET_ARENA_BYTES];
static int8_t image[NET_INPUT_0_ELEMENTS], pooled[NET_OUTPUT_0_ELEMENTS], scores[NET_OUTPUT_1_ELEMENTS];

int main() {
  const void *inputs[] = {image};
  void *outputs[] = {pooled, scores};
  assert(strcmp(net_inputs[0].name, "image */ \"?\?/") == 0);
  for (doomed = 1;; doomed++) {
    calls = 0;
    int error = net_init(arena);
    if (!error) {
      error = net_invoke(arena, inputs, outputs);
      net_release(arena);
    }
    if (calls < doomed) {
      std::printf("each of %d calls can fail\n", calls);
      return error;
    }
    assert(calls == doomed && error == NET_ERROR_NNAPI + ANEURALNETWORKS_DEAD_OBJECT);
  }
}
