/* What the subnets have in common. It needs C++11, and nothing of the C++ library at run time. */

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <initializer_list>
#include <new>

#ifdef __ANDROID__
#include <android/NeuralNetworks.h>
#else
#include "neurun/NeuralNetworks.h"
#endif

/* The weights, which the assembly file embeds. */
extern "C" const unsigned char net_data[];

/* The host blocks, if there are any. */
extern "C" int net_host_check(void);
extern "C" int net_host_run(void *state, void *scratch, const void *const inputs[], void *const outputs[]);

namespace {

using Dims = std::initializer_list<uint32_t>;

struct Tensor {
  uint32_t index;
};

struct Half {
  uint16_t bits;
};

/* An operand of an operation: a tensor, or a scalar that is still to be added to the model. */
struct Argument {
  Argument(Tensor value) : code(-1), size(0), tensor(value) {}
  Argument(int32_t value) : code(ANEURALNETWORKS_INT32), size(4), integer(value) {}
  Argument(float value) : code(ANEURALNETWORKS_FLOAT32), size(4), real(value) {}
#if NET_FEATURE_LEVEL >= 12
  Argument(Half value) : code(ANEURALNETWORKS_FLOAT16), size(2), half(value) {}
  Argument(bool value) : code(ANEURALNETWORKS_BOOL), size(1), flag(value) {}
#endif

  int32_t code;
  uint32_t size;
  union {
    Tensor tensor;
    int32_t integer;
    float real;
    Half half;
    bool flag;
  };
};

/* Fills a model. It keeps the first status that is an error, and makes no call after that. */
struct Builder {
  explicit Builder(ANeuralNetworksModel **handle) : status(ANeuralNetworksModel_create(handle)), model(*handle) {}

  __attribute__((noinline)) Tensor tensor(int32_t code, Dims dims, float scale = 0, int32_t zeroPoint = 0) {
    const uint32_t rank = static_cast<uint32_t>(dims.size());
    const ANeuralNetworksOperandType type = {code, rank, rank ? dims.begin() : nullptr, scale, zeroPoint};
    if (!status) status = ANeuralNetworksModel_addOperand(model, &type);
    return {count++};
  }

  /* NNAPI copies a value of up to 128 bytes, and borrows a longer one. */
  __attribute__((noinline)) Tensor fill(Tensor x, const void *value, size_t bytes) {
    if (!status) status = ANeuralNetworksModel_setOperandValue(model, static_cast<int32_t>(x.index), value, bytes);
    return x;
  }

  Tensor constant(size_t offset, size_t bytes, int32_t code, Dims dims, float scale = 0, int32_t zeroPoint = 0) {
    return fill(tensor(code, dims, scale, zeroPoint), net_data + offset, bytes);
  }

  Tensor integers(Dims dims, std::initializer_list<int32_t> values) {
    return fill(tensor(ANEURALNETWORKS_TENSOR_INT32, dims), values.begin(), values.size() * sizeof(int32_t));
  }

#if NET_FEATURE_LEVEL >= 12
  __attribute__((noinline)) void scales(Tensor x, uint32_t axis, uint32_t channels, size_t offset) {
    const void *values = net_data + offset;
    const ANeuralNetworksSymmPerChannelQuantParams each = {axis, channels, static_cast<const float *>(values)};
    const int32_t index = static_cast<int32_t>(x.index);
    if (!status) status = ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(model, index, &each);
  }
#endif

  template <size_t N, size_t M>
  __attribute__((noinline)) void add(int32_t code, const Argument (&inputs)[N], const Tensor (&outputs)[M]) {
    uint32_t reads[N], writes[M];
    number(inputs, reads);
    number(outputs, writes);
    if (!status) status = ANeuralNetworksModel_addOperation(model, code, N, reads, M, writes);
  }

  template <size_t N, size_t M>
  int compile(const Tensor (&inputs)[N], const Tensor (&outputs)[M], ANeuralNetworksCompilation **compilation) {
    uint32_t reads[N], writes[M];
    number(inputs, reads);
    number(outputs, writes);
    if (!status) status = ANeuralNetworksModel_identifyInputsAndOutputs(model, N, reads, M, writes);
    if (!status) status = ANeuralNetworksModel_finish(model);
    if (!status) status = ANeuralNetworksCompilation_create(model, compilation);
    if (!status) status = ANeuralNetworksCompilation_finish(*compilation);
    return status;
  }

 private:
  template <typename T, size_t N>
  void number(const T (&operands)[N], uint32_t (&indices)[N]) {
    for (size_t n = 0; n < N; n++) {
      const Argument x = operands[n];
      indices[n] = (x.size ? fill(tensor(x.code, {}), &x.integer, x.size) : x.tensor).index;
    }
  }

  int status;
  ANeuralNetworksModel *model;
  uint32_t count = 0;
};

template <typename Pointer>
struct Buffer {
  Pointer start;
  size_t bytes;
};

/* It lies in the arena. Android needs the model for as long as the compilation. */
struct Subnet {
  ANeuralNetworksModel *model;
  ANeuralNetworksCompilation *compilation;

  __attribute__((noinline)) int compute(std::initializer_list<Buffer<const void *>> inputs,
                                        std::initializer_list<Buffer<void *>> outputs) const {
    ANeuralNetworksExecution *execution = nullptr;
    int status = ANeuralNetworksExecution_create(compilation, &execution);
    int32_t read = 0, written = 0;
    for (const auto &x : inputs)
      if (!status) status = ANeuralNetworksExecution_setInput(execution, read++, nullptr, x.start, x.bytes);
    for (const auto &y : outputs)
      if (!status) status = ANeuralNetworksExecution_setOutput(execution, written++, nullptr, y.start, y.bytes);
#if NET_FEATURE_LEVEL >= 12
    if (!status) status = ANeuralNetworksExecution_compute(execution);
#else
    ANeuralNetworksEvent *event = nullptr;
    if (!status) status = ANeuralNetworksExecution_startCompute(execution, &event);
    if (!status) status = ANeuralNetworksEvent_wait(event);
    ANeuralNetworksEvent_free(event);
#endif
    ANeuralNetworksExecution_free(execution);
    return status;
  }

  void release() {
    ANeuralNetworksCompilation_free(compilation);
    ANeuralNetworksModel_free(model);
    *this = Subnet();
  }
};

/* Whether a buffer of this size and alignment can be at `start`. */
inline bool fits(const void *start, size_t bytes, size_t align) {
  return bytes == 0 || (start && reinterpret_cast<uintptr_t>(start) % align == 0);
}

/* The caller's buffers, for one run. */
struct Memory {
  unsigned char *state, *scratch;
  /* The host finds the number of its block after the inputs. */
  const void *inputs[NET_INPUT_COUNT + 1];
  void *outputs[NET_OUTPUT_COUNT + 1];

  bool bind(void *stateStart, void *scratchStart, const void *const reads[], void *const writes[]) {
    state = static_cast<unsigned char *>(stateStart);
    scratch = static_cast<unsigned char *>(scratchStart);
    return fits(state, NET_STATE_BYTES, NET_ARENA_ALIGN) && fits(scratch, NET_SCRATCH_BYTES, NET_ARENA_ALIGN) &&
           take(reads, net_inputs, inputs) && take(writes, net_outputs, outputs);
  }

  int host(int64_t block) {
    inputs[NET_INPUT_COUNT] = &block;
    const int error = net_host_run(state, scratch, inputs, outputs);
    inputs[NET_INPUT_COUNT] = nullptr;
    return error;
  }

 private:
  template <typename Pointer, size_t N>
  bool take(const Pointer *given, const net_tensor *tensors, Pointer (&kept)[N]) {
    for (size_t n = 0; n + 1 < N; n++) {
      size_t element = tensors[n].bytes;
      for (size_t axis = 0; element && axis < tensors[n].rank; axis++) element /= tensors[n].dims[axis];
      if (!given || !fits(given[n], tensors[n].bytes, element)) return false;
      kept[n] = element ? given[n] : scratch;
    }
    return true;
  }
};

template <typename T>
T load(const void *place, size_t index = 0) {
  T value;
  memcpy(&value, static_cast<const unsigned char *>(place) + index * sizeof value, sizeof value);
  return value;
}

/* Copies what one round of a loop gave to its row, if there is one. */
inline bool stack(int64_t round, const void *row, size_t bytes, void *rows, size_t total) {
  if (bytes && static_cast<uint64_t>(round) >= total / bytes) return false;
  memcpy(static_cast<unsigned char *>(rows) + static_cast<size_t>(round) * bytes, row, bytes);
  return true;
}

template <typename T>
bool agree(const void *found, const void *expected, size_t count, double limit) {
  for (size_t n = 0; n < count; n++) {
    const double a = load<T>(found, n), b = load<T>(expected, n);
    if (!(a == b || (a - b <= limit && b - a <= limit) || (a != a && b != b))) return false;
  }
  return true;
}

}  // namespace
