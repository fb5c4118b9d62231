// Does what sequences.c does, from a model's bytes and with inputs by name.

#include <fstream>
#include <future>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "check.h"

namespace {

using Model = std::unique_ptr<enco_model, decltype(&enco_model_free)>;
using Session = std::unique_ptr<enco_session, decltype(&enco_session_free)>;
using Answers = std::map<size_t, std::vector<float>>;

Model load(const char *path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  CHECK(file);
  std::vector<char> bytes(static_cast<size_t>(file.tellg()));
  file.seekg(0).read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  enco_model *model;
  OK(enco_model_from_bytes(bytes.data(), bytes.size(), nullptr, &model));
  return {model, enco_model_free};
}

Answers work(const enco_model *model, const std::vector<size_t> &lengths) {
  const enco_port *ports;
  size_t count;
  OK(enco_model_inputs(model, &ports, &count));
  enco_session *handle;
  OK(enco_session_new(model, &handle));
  Session session(handle, enco_session_free);

  Answers answers;
  for (size_t length : lengths) {
    std::vector<int64_t> tokens(length);
    std::iota(tokens.begin(), tokens.end(), 1);
    const std::vector<int64_t> ones(length, 1);
    const size_t dims[] = {1, length};
    std::vector<enco_tensor> inputs;
    for (size_t i = count; i-- > 0;) {
      const int64_t *data = i == 0 ? tokens.data() : ones.data();
      inputs.push_back({ports[i].name, ENCO_INT64, 2, dims, data, length * sizeof(int64_t)});
    }
    const enco_tensor *outputs;
    OK(enco_session_run(session.get(), inputs.data(), inputs.size(), &outputs));
    const auto *values = static_cast<const float *>(outputs[0].data);
    answers[length].assign(values, values + outputs[0].bytes / sizeof(float));
  }
  return answers;
}

}  // namespace

int main(int argc, char **argv) {
  CHECK(argc > 2);
  const Model model = load(argv[1]);
  std::vector<size_t> lengths;
  for (int i = 2; i < argc; i++) lengths.push_back(std::stoul(argv[i]));

  const std::vector<size_t> reversed(lengths.rbegin(), lengths.rend());
  auto forwards = std::async(std::launch::async, work, model.get(), lengths);
  auto backwards = std::async(std::launch::async, work, model.get(), reversed);
  const Answers answers = work(model.get(), lengths);
  CHECK(forwards.get() == answers && backwards.get() == answers);
  for (size_t length : lengths) printf("%zu %.4f\n", length, answers.at(length).back());
}
