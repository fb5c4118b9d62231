# The GPU backend, on Mesa's software driver. That shows whether results are right, and never how fast they come.
# The driver takes minutes to compile the shaders of all the judge's models, so this has a few of each kind.

gpu_packages=(mesa-vulkan-drivers libvulkan1)

# Passes if a model is one submission that takes this many tensors and gives one.
is_all_on_the_gpu() {
  local uploads=$1 summary
  summary=$("$enco" inspect "$judge_cache/large/$2" "${@:3}" --backend gpu | tail -n 3)
  echo "$summary"
  [[ $summary == *'; 1 submission(s)'*'on host    nothing'*"transfers  $uploads up"*'; 1 down'* ]]
}

use_software_gpu() {
  install_packages "${gpu_packages[@]}"
  # Mesa complains without it.
  export XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-$PWD/target}
  export ENCO_REQUIRE_GPU=1
}

step_gpu() {
  use_software_gpu
  # The driver is loaded only when it is asked for.
  [[ $(LD_DEBUG=files "$enco" inspect "$sample" 2>&1) != *libvulkan* ]]
  [[ $(LD_DEBUG=files "$enco" inspect "$sample" --backend gpu 2>&1) == *libvulkan* ]]

  has_shared 'published models and the conformance suites' || return 0
  is_all_on_the_gpu 1 mobilenetv2_f32_onnx/model.onnx
  is_all_on_the_gpu 1 resnet50_f32_tflite/model.tflite
  is_all_on_the_gpu 3 minilm_f32_onnx/model.onnx --shape={0,1,2}=1x128
  "${conform[@]}" reports --flags='--backend gpu'
  "${conform[@]}" corpus large --only 'mobilenetv2_f32_onnx|minilm|selfie|mnist_lstm|kws' --flags='--backend gpu'
  # The rule sends cheap operations too.
  "${conform[@]}" tflite_ops --only 'float32-0$' --flags='--backend-for *=gpu'
}
