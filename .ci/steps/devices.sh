# Compiled libraries, in the examples and under emulation.

aarch64=aarch64-unknown-linux-gnu
cortex_m0=thumbv6m-none-eabi
cortex_m4=thumbv7em-none-eabihf
cortex_m55=thumbv8m.main-none-eabihf
riscv=riscv32imc-unknown-none-elf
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
  local out=target/ci/aarch64 tuning model models=("$sample")
  if has_shared 'published models'; then models=("$corpus"/mlperf_*_int8/model.tflite); fi
  # The plainest core and the richest, each with the kernels for it. `max` has all that a Neoverse N2 has.
  for tuning in cortex-a53:cortex-a53 neoverse-n2:max; do
    for model in "${models[@]}"; do
      "$enco" compile "$model" --emit c --name net --self-test --target $aarch64 --cpu "${tuning%:*}" -o "$out"
      aarch64-linux-gnu-gcc -I "$out" tests/c_interface.c "$out/libnet.a" -o "$out/check"
      $qemu_aarch64 -cpu "${tuning#*:}" "$out/check"
    done
  done
  grep 'lacks' <<<"$($qemu_aarch64 -cpu cortex-a76 "$out/check")"
}

# Emulation is slow, so each property gets only a few cases unless PROPTEST_CASES says more.
step_aarch64_kernels() {
  install_packages "${aarch64_packages[@]}"
  use_rust_targets $aarch64
  PROPTEST_CASES=${PROPTEST_CASES:-4} CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="$qemu_aarch64 -cpu max,sve=off" \
    cargo test --locked --target $aarch64 -p neurun-cpu --test kernels
}

step_wasm() {
  needs_program node
  use_rust_targets $wasm
  local out=target/ci/wasm model models=("$sample")
  if has_shared 'published models'; then models=("$corpus"/mlperf_{*_int8,resnet_f32}/model.tflite); fi
  for model in "${models[@]}"; do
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

# measure_firmware CORE MODEL runs the C example, and prints the model's bytes of weights, code and stack, its
# multiply-accumulates, and the instructions for each.
measure_firmware() {
  local output macs
  output=$(sees_a_circle timeout 600 make -s run ENCO="$enco" CORE="$1" OTHER="$2" 2>&1) ||
    { echo "$output" >&2 && return 1; }
  macs=$("$enco" inspect "$2" | awk '$1 == "work" { print $2 }')
  awk -v macs="$macs" '
    $1 == "weights" { weights = $2 }
    $1 == "code" { code = $2 }
    $1 == "other:" { each = $5 / macs; stack = $8 }
    END { print weights, code, stack, macs, each }' <<<"$output"
}

# Runs a model of the corpus on a core, and holds it to so many bytes of code, instructions for each
# multiply-accumulate, and bytes of stack.
firmware() {
  measure_firmware "$1" "$corpus/$2/model.tflite" | awk -v name="$2 on $1" -v most_code="$3" -v most_each="$4" \
    -v most_stack="${5:-1024}" '
    {
      weights = $1; code = $2; stack = $3; macs = $4; each = $5
      printf "%s: %d bytes of weights, %d of code, %d of stack; %.2f instructions for each of %d multiply-accumulates\n",
        name, weights, code, stack, each, macs
      exit !(code > 0 && code <= most_code && each > 0 && each <= most_each && stack <= most_stack)
    }'
}

enter_cortex_m_example() {
  install_packages "${cortex_m_packages[@]}"
  use_rust_targets $cortex_m4 $cortex_m0 $cortex_m55
  use_qemu_system
  cd tests/examples/cortex-m-c
  rm -rf build
}

# The table of docs/deployment.md, on models that `cargo xtask bench --ram` has fetched. It is no part of CI.
step_cortex_m_table() {
  local models=$PWD/target/bench/models row
  enter_cortex_m_example
  for row in anomaly_detection:4 keyword_spotting:4 resnet8:4 mobilenet_v1:4 keyword_spotting:{0,55} resnet8:55; do
    local name=${row%:*}_int8_tflite core=${row#*:}
    measure_firmware "cortex-m$core" "$models/$name.tflite" |
      awk -v start="| $name | M$core" '{ printf "%s | %d | %d | %d | %d | %.2f |\n", start, $1, $2, $3, $4, $5 }'
  done
}

step_cortex_m_c() {
  enter_cortex_m_example
  if has_shared 'published models'; then
    firmware cortex-m4 mlperf_ad_int8 24000 2
    firmware cortex-m4 mlperf_kws_int8 16000 2
    firmware cortex-m4 mlperf_resnet_int8 24000 1.5
    firmware cortex-m4 mlperf_vww_int8 24000 3
    firmware cortex-m4 mlperf_resnet_f32 24000 5
    firmware cortex-m0 mlperf_kws_int8 24000 12
  else
    sees_a_circle timeout 600 make -s run ENCO="$enco" CORE=cortex-m4
    sees_a_circle timeout 600 make -s run ENCO="$enco" CORE=cortex-m0
  fi

  local complaint
  complaint=$(arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=soft -fsyntax-only -Ibuild/cortex-m4 main.c 2>&1) || true
  grep -m1 'has the hard float ABI' <<<"$complaint"
}

# The commands of docs/quantize.md, from a float ONNX file to firmware.
step_quantized_firmware() {
  local commands output
  commands=$(awk '/^#/ { inside = $0 == "## To a microcontroller" } /^```/ { shell = $0 == "```sh"; next } inside && shell' docs/quantize.md)
  enter_cortex_m_example
  cd ../../..
  output=$(PATH=$(dirname "$enco"):$PATH timeout 600 bash -euc "$commands" 2>&1) || { echo "$output" && return 1; }
  grep 'other: self-test passed' <<<"$output"
}

# The property tests of the inner loops that only Cortex-M cores can run. An M55 has all of them.
step_board() {
  local example=tests/examples/cortex-m-c out=target/ci/board
  install_packages "${cortex_m_packages[@]}"
  use_rust_targets $cortex_m55
  use_qemu_system
  RUSTFLAGS='-Ctarget-cpu=cortex-m55 -Dwarnings' \
    cargo build --release --manifest-path tests/board/Cargo.toml --target $cortex_m55 --target-dir $out
  arm-none-eabi-gcc -Os -mcpu=cortex-m55 -mfloat-abi=hard $example/{startup,meter}.c $out/$cortex_m55/release/libboard.a \
    -T$example/link.ld -nostartfiles -Wl,--gc-sections,-z,noexecstack,--defsym=__aeabi_unwind_cpp_pr0=0,--defsym=__aeabi_unwind_cpp_pr1=0 --specs=nano.specs --specs=rdimon.specs -o $out/board.elf
  timeout 600 qemu-system-arm -M mps3-an547 -nographic -nic none -semihosting-config enable=on,target=native -kernel $out/board.elf
}

step_helium() {
  enter_cortex_m_example
  if has_shared 'published models'; then
    firmware cortex-m55 mlperf_kws_int8 24000 0.6 1152
    firmware cortex-m55 mlperf_resnet_int8 24000 0.3 1152
  else
    sees_a_circle timeout 600 make -s run ENCO="$enco" CORE=cortex-m55
  fi
}

step_riscv() {
  install_packages gcc-riscv64-unknown-elf
  use_rust_targets $riscv
  use_qemu_system
  rm -rf tests/examples/riscv/build
  timeout 600 make -s -C tests/examples/riscv run ENCO="$enco"
}

step_weight_update() {
  local output
  enter_cortex_m_example
  cd ../weight-update
  rm -rf build
  output=$(timeout 600 make -s run ENCO="$enco" 2>&1) || { echo "$output" && return 1; }
  ! cmp -s build/{first,second}/net.weights || return 1
  diff <(grep ^slot <<<"$output" | cut -d, -f1) <(printf 'slot %s\n' {0,1}': circle' {2,3}': rejected')
}

# The hooks, and an image of the weights, on this machine.
step_hooks() {
  local out=target/ci/hooks handler
  "$enco" compile "$sample" --emit c --name net --self-test --layer-hook --weights-image -o $out
  handler=$(nm --format=just-symbols $out/libnet.a | grep rust_begin_unwind)
  objcopy --redefine-sym "$handler=begin_panic" --globalize-symbol begin_panic $out/libnet.a $out/open.a
  cc -std=c99 -Wall -Wextra -Werror -I $out tests/c_board.c $out/open.a -o $out/check
  $out/check $out/net.weights | grep 'the hooks work'
}

# An archive needs no registry, and owes nothing to the user's settings.
step_offline() {
  local out=$PWD/target/ci/offline
  local compile=("$enco" compile "$sample" --emit c --target $cortex_m4 --cpu cortex-m4 --weights-section .external_flash)
  use_rust_targets $cortex_m4
  rm -rf "$out"
  mkdir -p "$out/home"
  printf '[profile.release]\nopt-level = 0\nlto = false\ndebug = true\n[profile.release.package."*"]\noverflow-checks = true\n' \
    >"$out/home/config.toml"
  "${compile[@]}" -o "$out/usual"
  CARGO_HOME=$out/home CARGO_NET_OFFLINE=true CARGO_PROFILE_RELEASE_PANIC=unwind ENCO_CACHE=$out/cache "${compile[@]}" -o "$out/odd"
  cmp "$out"/{usual,odd}/libshapes.a
  readelf -SW "$out/odd/libshapes.a" | grep -F .external_flash
}
