# The Android Neural Networks API.

nnapi_out=$PWD/target/ci/nnapi
nnapi_library=$built/libneuralnetworks.so

# build_for_nnapi MODEL INPUT [FLAG...] builds tests/nnapi/check.c around the model, with warnings as errors.
build_for_nnapi() {
  "$enco" compile "$1" -i "$2" "${@:3}" --emit nnapi --name net --self-test -o "$nnapi_out/generated" >/dev/null
  cmake -S tests/nnapi -B "$nnapi_out/build" -DGENERATED="$nnapi_out/generated" \
    -DNEURALNETWORKS_LIBRARY="$nnapi_library" >/dev/null
  cmake --build "$nnapi_out/build" --parallel >/dev/null
}

# as_enco_runs_it MODEL INPUT [WRAPPER...] holds what was built last to three runs of `enco run`, which gets `rounding`.
as_enco_runs_it() {
  rm -rf "$nnapi_out/expected"
  "$enco" run "$1" -i "$2" --repeat 3 ${rounding:+--rounding "$rounding"} -o "$nnapi_out/expected" >/dev/null
  "${@:3}" "$nnapi_out/build/check" 3 "$2" "$nnapi_out"/expected/output_*.npy
}

# Sets `model` and `input` to the files that the judge keeps for this case.
find_case() {
  model=$(find "$judge_cache/cases/real-0/$1/" -name 'model.*' ! -name '*.prototxt')
  input=$judge_cache/cases/real-0/$1/input_0.npy
}

# The library under its clients' tests, and the generator on published models.
nnapi_conformance() {
  $judge nnapi_client "$built"
  # It fails by itself on a wrong answer, but not on a refusal.
  local tally
  tally=$($judge nnapi_cts "$built" | grep -v '^refused' | tee >(cat >&2))
  [[ $tally =~ ([0-9]+)\ right ]]
  ((BASH_REMATCH[1] >= 17580))

  local model input split names=(mlperf_{ad,kws,resnet,vww}_int8 mlperf_resnet_f32 mobilenet_v2_uint8 blazeface_f16
    ultraface_rfb_onnx caffe_mtcnn_rnet)
  "${conform[@]}" corpus --only "$(IFS='|' && echo "${names[*]}")"
  for name in "${names[@]}"; do
    find_case "$name"
    # Of the heavy layers, the host may keep only the fully connected ones that LiteRT rounds once.
    split=$("$enco" inspect "$model" --show nnapi)
    if grep -E '^ +(Conv|MatMul) .*": ' <<<"$split" | grep -v 'MatMul .*round its sums'; then return 1; fi
    build_for_nnapi "$model" "$input"
    as_enco_runs_it "$model" "$input"
  done
  # At 1.0 the host changes the layout, and executions are asynchronous.
  build_for_nnapi "$model" "$input" --feature-level 1.0
  as_enco_runs_it "$model" "$input"

  # Android rounds those as TFLite Micro does.
  find_case mlperf_ad_int8
  "$enco" inspect "$model" --show nnapi --rounding tflite-micro | grep ' 0 on the host'
  build_for_nnapi "$model" "$input" --rounding tflite-micro
  rounding=tflite-micro as_enco_runs_it "$model" "$input"
}

# save_input NAME TYPE VALUES writes NAME.npy.
save_input() {
  mkdir -p "$nnapi_out"
  printf 'const %%x: %s = [%s]\noutput %%x' "$2" "$3" >"$nnapi_out/$1.coco"
  "$enco" run "$nnapi_out/$1.coco" -o "$nnapi_out/$1"
  mv "$nnapi_out/$1/output_0.npy" "$nnapi_out/$1.npy"
}

step_nnapi() {
  install_packages cmake g++ valgrind
  if has_shared 'the conformance suites'; then nnapi_conformance; fi

  local n bytes=()
  for n in {0..71}; do bytes+=($(((n * n * 37 + 128) % 256 - 128))); done
  save_input flow 'float32[2, 3]' '-1.5, 0.5, -2, -1, -3, -4'
  save_input split 'int8[1, 6, 6, 2]' "$(IFS=, && echo "${bytes[*]}")"
  build_for_nnapi tests/nnapi/flow.coco "$nnapi_out/flow.npy"
  as_enco_runs_it tests/nnapi/flow.coco "$nnapi_out/flow.npy"

  # valgrind has no AVX-512.
  local valgrind=(valgrind --quiet --error-exitcode=1 --leak-check=full)
  build_for_nnapi tests/nnapi/split.coco "$nnapi_out/split.npy" --isa portable --optimize size
  as_enco_runs_it tests/nnapi/split.coco "$nnapi_out/split.npy" "${valgrind[@]}"
  c++ -std=c++11 -pedantic -Wall -Wextra -Werror -I "$nnapi_out/generated" tests/nnapi/failures.cpp \
    "$nnapi_out"/generated/{net.S,libnet_host.a} "$nnapi_library" -o "$nnapi_out/failures"
  "${valgrind[@]}" "$nnapi_out/failures"
}
