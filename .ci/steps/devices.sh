# Compiled libraries, in the examples and under emulation.

aarch64=aarch64-unknown-linux-gnu
cortex_m0=thumbv6m-none-eabi
cortex_m4=thumbv7em-none-eabihf
wasm=wasm32-unknown-unknown
aarch64_packages=(qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
cortex_m_packages=(gcc-arm-none-eabi libnewlib-arm-none-eabi)
qemu_aarch64='qemu-aarch64 -L /usr/aarch64-linux-gnu'

# Passes if the example that it runs sees what it drew.
sees_a_circle() {
  local output
  output=$("$@") || { echo "$output" && return 1; }
  echo "$output"
  grep -q '^circle, with probability' <<<"$output"
}

step_c() {
  install_packages cmake
  local out=target/ci/c
  for folder in "$out/again" "$out"; do
    "$enco" compile "$sample" --emit c --name net --self-test -o "$folder"
  done
  cmp "$out/libnet.a" "$out/again/libnet.a"
  [[ -z $(nm --defined-only --extern-only --format=just-symbols "$out/libnet.a" | grep -v '^net_') ]]
  for compiler in 'cc -std=c99' 'c++ -x c++'; do
    $compiler -pedantic -Wall -Wextra -Werror -I "$out" tests/c_interface.c -L "$out" -lnet -o "$out/check"
    "$out/check"
  done

  cd tests/examples/c
  "$enco" compile "$sample" --emit c -o generated
  cmake -B build && cmake --build build
  sees_a_circle build/classify
}

step_build_script() {
  cd tests/examples/build-script
  sees_a_circle cargo run
}

step_aarch64() {
  install_packages "${aarch64_packages[@]}"
  use_rust_targets $aarch64
  local out=target/ci/aarch64 tuning model
  # Each core is run with the kernels for it. `max` has all that a Neoverse N2 has.
  for tuning in cortex-a53:cortex-a53 cortex-a76:cortex-a76 neoverse-n2:max; do
    for model in "$corpus"/mlperf_*_int8/model.tflite; do
      "$enco" compile "$model" --emit c --name net --self-test --target $aarch64 --cpu "${tuning%:*}" -o "$out"
      aarch64-linux-gnu-gcc -I "$out" tests/c_interface.c "$out/libnet.a" -o "$out/check"
      $qemu_aarch64 -cpu "${tuning#*:}" "$out/check"
    done
    [[ $tuning == *a53 ]] || grep 'lacks' <<<"$($qemu_aarch64 -cpu "$lesser" "$out/check")"
    local lesser=${tuning#*:}
  done
}

# Emulation is slow, so each property gets only a few cases unless PROPTEST_CASES says more.
step_aarch64_kernels() {
  install_packages "${aarch64_packages[@]}"
  use_rust_targets $aarch64
  PROPTEST_CASES=${PROPTEST_CASES:-8} CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="$qemu_aarch64 -cpu max" \
    cargo test --locked --target $aarch64 -p neurun-cpu --test kernels
}

step_wasm() {
  use_rust_targets $wasm
  local out=target/ci/wasm model
  for model in "$corpus"/mlperf_*_int8/model.tflite "$corpus"/mlperf_resnet_f32/model.tflite; do
    "$enco" compile "$model" --emit c --name net --self-test --target $wasm -o "$out"
    "$(rustc --print target-libdir)/../bin/rust-lld" -flavor wasm --no-entry --export=net_self_test \
      "$out/libnet.a" -o "$out/net.wasm"
    node tests/self_test.mjs "$out"
  done

  cd tests/examples/wasm
  "$enco" compile "$sample" --emit rust --target $wasm --self-test -o generated
  cargo build --release --target $wasm
  sees_a_circle node main.mjs
}

step_cortex_m_rust() {
  use_rust_targets $cortex_m4
  use_qemu_system
  cd tests/examples/cortex-m-rust
  "$enco" compile "$sample" --emit rust --target $cortex_m4 --self-test -o generated
  sees_a_circle timeout 600 cargo run --release
}

# Runs a model of the corpus on a core, and holds it to so many bytes of code and instructions for each
# multiply-accumulate.
firmware() {
  local core=$1 model=$corpus/$2/model.tflite output macs
  output=$(sees_a_circle timeout 600 make -s run ENCO="$enco" CORE="$core" OTHER="$model" 2>&1) ||
    { echo "$output" && return 1; }
  macs=$("$enco" inspect "$model" | awk '$1 == "work" { print $2 }')
  awk -v name="$2 on $core" -v macs="$macs" -v most_code="$3" -v most_each="$4" '
    $1 == "weights" { weights = $2 }
    $1 == "code" { code = $2 }
    $1 == "other:" { each = $5 / macs; stack = $8 }
    END {
      printf "%s: %d bytes of weights, %d of code, %d of stack; %.2f instructions for each of %d multiply-accumulates\n",
        name, weights, code, stack, each, macs
      exit !(code > 0 && code <= most_code && each > 0 && each <= most_each && stack <= 1024)
    }' <<<"$output"
}

step_cortex_m_c() {
  install_packages "${cortex_m_packages[@]}"
  use_rust_targets $cortex_m4 $cortex_m0
  use_qemu_system
  cd tests/examples/cortex-m-c
  rm -rf build
  firmware cortex-m4 mlperf_ad_int8 24000 3
  firmware cortex-m4 mlperf_kws_int8 24000 3
  firmware cortex-m4 mlperf_resnet_int8 24000 3
  firmware cortex-m4 mlperf_vww_int8 24000 3
  firmware cortex-m4 mlperf_resnet_f32 24000 5
  firmware cortex-m0 mlperf_kws_int8 24000 12

  local complaint
  complaint=$(arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=soft -fsyntax-only -Ibuild/cortex-m4 main.c 2>&1) || true
  grep -m1 'has the hard float ABI' <<<"$complaint"
}
