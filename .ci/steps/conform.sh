# The judge's suites, which hold enco's outputs to those of other engines.

step_judge() {
  needs_shared
  # This is the last file that make_large writes.
  [[ -e $judge_cache/large/resnet50_int8_tflite/model.tflite ]] || $judge make_large
  # This installs its peers and prepares the real models' cases, which several steps read.
  $judge conform corpus field large --enco false --need 0 >/dev/null
}

step_conform() {
  needs_shared
  "${conform[@]}" corpus field large reports tflite_ops
  "${conform[@]}" onnx_graphs
  "${conform[@]}" onnx_graphs --seed 1 --flags='--optimize size'
  local flags
  for flags in '--optimize speed' '--optimize size' '--isa portable'; do
    "${conform[@]}" faults --flags="$flags"
    "${conform[@]}" options --need 0 --flags="$flags" | tail -n 1
  done
  "${conform[@]}" onnx_node --need 0.995 | tail -n 1
  "${conform[@]}" corpus large --flags='--threads 1'
  if grep -qw avx512_vnni /proc/cpuinfo; then
    "${conform[@]}" corpus large reports tflite_ops --flags='--isa avx2'
  fi
  if grep -qw avx_vnni /proc/cpuinfo; then
    "${conform[@]}" corpus large reports --flags='--isa avx-vnni'
  fi
  # Without vectors the largest take most of a minute, and have nothing that the others lack.
  "${conform[@]}" corpus large reports tflite_ops --only '^(?!resnet50)' --flags='--isa portable'
  "${conform[@]}" corpus reports tflite_ops --flags='--optimize size'
  "$judge_cache/peers/bin/python" .ci/micro_rounding.py "$enco" \
    "$judge_cache"/cases/real-0/{dtln_lstm,hello_world,micro_speech,mlperf_*}_int8
  PYTHONPATH=tests/models "$judge_cache/peers/bin/python" .ci/signal_operators.py "$enco"
}

step_compiled() {
  needs_shared
  "${conform[@]}" corpus large reports --compiled --only '^(?!resnet50)' --need 0.95
  "${conform[@]}" field --compiled --only 'audio_frontend|nnse'
  "${conform[@]}" faults --compiled --only '^ml_' --flags='--optimize size'
  # A third of the graphs, and one case of most operators, so that their kernels' parameters are printed and built.
  "${conform[@]}" tflite_ops --compiled --only '^graph.*[189]$|^(?!graph)\w+-(int8|bool)-0$|^[l-w].*float32-0$'
  local tiny=(corpus --enco "$enco" --only 'mlperf|person_detect|micro_speech' --flags='--optimize size')
  $judge conform "${tiny[@]}" --compiled
  $judge footprint "${tiny[@]}" --need 2
}

step_xtask() {
  export ENCO=$enco
  cargo xtask compile
  has_shared 'a published model' || return 0
  # The judge leaves a photo as this model's input in its cache.
  "${conform[@]}" corpus --only mlperf_vww_int8
  cargo xtask verify "$corpus/mlperf_vww_int8/model.tflite" "$judge_cache/cases/real-0/mlperf_vww_int8/input_0.npy"
}
