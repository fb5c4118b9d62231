# Compiled libraries, in the examples and under emulation.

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
  install_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  use_cross_rust
  local out=target/ci/aarch64
  for model in "$corpus"/mlperf_*_int8/model.tflite; do
    "$enco" compile "$model" --emit c --name net --self-test --target aarch64-unknown-linux-gnu -o "$out"
    aarch64-linux-gnu-gcc -I "$out" tests/c_interface.c "$out/libnet.a" -o "$out/check"
    for cpu in max cortex-a53; do qemu-aarch64 -cpu $cpu -L /usr/aarch64-linux-gnu "$out/check"; done
  done
}

step_wasm() {
  use_cross_rust
  cd tests/examples/wasm
  "$enco" compile "$sample" --emit rust --target wasm32-unknown-unknown --self-test -o generated
  cargo build --release --target wasm32-unknown-unknown
  sees_a_circle node main.mjs
}

step_cortex_m_rust() {
  use_cross_rust
  use_qemu_system
  cd tests/examples/cortex-m-rust
  "$enco" compile "$sample" --emit rust --target thumbv7em-none-eabihf --self-test -o generated
  sees_a_circle timeout 600 cargo run --release
}

step_cortex_m_c() {
  install_packages gcc-arm-none-eabi libnewlib-arm-none-eabi
  use_cross_rust
  use_qemu_system
  cd tests/examples/cortex-m-c
  for model in "$corpus"/mlperf_*_int8/model.tflite; do
    sees_a_circle timeout 600 make -s run ENCO="$enco" OTHER="$model"
  done
  local complaint
  complaint=$(arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=soft -fsyntax-only -Igenerated main.c 2>&1) || true
  grep -m1 'has the hard float ABI' <<<"$complaint"

  # A soft-float library must do without the FPU that its core may have.
  "$enco" compile "$sample" --emit c --target thumbv7em-none-eabi --cpu cortex-m4 -o build/soft
  arm-none-eabi-objdump -d build/soft/libshapes.a >build/soft/listing
  grep -qP '\tldr\t' build/soft/listing
  if grep -m1 -P '\tv(ldr|mov|add|mul|cvt)' build/soft/listing; then return 1; fi
}
