# Compiled libraries beside the runtime. These are benchmarks, which need a quiet machine and are no part of CI.

# use_release_build CASE... also has the judge prepare those cases.
use_release_build() {
  needs_shared
  cargo build --locked --release
  enco=$PWD/target/release/enco nnapi_library=$PWD/target/release/libneuralnetworks.so
  $judge conform corpus large --only "^($(IFS='|' && echo "$*"))$"
}

# beside_bench NAME CORES PROGRAM times tests/nnapi/check.c and `enco bench` by turns, and prints the median ratio.
beside_bench() {
  local ours theirs
  for _ in {1..9}; do
    ours=$(taskset -c "$2" "$3" -200 "$input")
    theirs=$(taskset -c "$2" "$enco" bench "$model" -i "$input" --seconds 0.2 --json | grep -oP '"median_ms":\K[^,}]+')
    awk "BEGIN { print $ours / $theirs, $ours, $theirs }"
  done | sort -g | awk -v what="$1 on cores $2" 'NR == 5 { printf "%s: ratio %.2f, %.4g ms to %.4g\n", what, $1, $2, $3 }'
}

step_compiled_speed() {
  local model input out=target/ci/speed names=(mlperf_{ad,kws,resnet,vww}_int8 mlperf_resnet_f32 blazeface_f16
    mobilenet_v2_uint8 mobilenetv2_{int8,f32}_tflite resnet50_int8_tflite)
  use_release_build "${names[@]}"
  for name in "${names[@]}"; do
    find_case "$name"
    "$enco" compile "$model" --emit c --name net --self-test -o $out &>/dev/null
    cc -O1 -I $out tests/nnapi/check.c $out/libnet.a -lm -o $out/check
    beside_bench "$name" 0 $out/check
  done
}

step_nnapi_speed() {
  local model input names=(mobilenetv2_{f32_tflite,f32_onnx,int8_tflite} mobilenet_v2_uint8)
  use_release_build "${names[@]}"
  for name in "${names[@]}"; do
    find_case "$name"
    build_for_nnapi "$model" "$input" 2>/dev/null
    for cores in 0 0-1; do beside_bench "$name" $cores "$nnapi_out/build/check"; done
  done
}
