# What other people take: the installed command, the packages, the API's manual, and the layers one by one.

# These checks build the workspace anew in another place, so they save the minutes that optimised kernels take.
unoptimised=(--config profile.dev.package.neurun-kernels.opt-level=0 --config profile.dev.incremental=false)

copy_checkout() {
  mkdir "$1"
  git ls-files -z | xargs -0 cp --parents -t "$1"
}

# Links the library `net` in a folder, and runs its self-test.
check_c_library() {
  cc -I "$1" "$2/tests/c_interface.c" "$1/libnet.a" -o "$1/check"
  "$1/check"
}

step_install() {
  local work checkout=$PWD
  work=$(mktemp -d)
  trap "rm -rf '$work'" EXIT
  copy_checkout "$work/enco-ci-source"
  git -C "$work/enco-ci-source" init -q
  git -C "$work/enco-ci-source" add -f .
  git -C "$work/enco-ci-source" -c user.name=ci -c user.email= commit -qm 'The files under test'
  cargo install --locked --debug "${unoptimised[@]}" --target-dir target --root "$work" \
    --git "file://$work/enco-ci-source" enco-cli
  rm -rf "$work/enco-ci-source" "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/enco-ci-source-*

  cd "$work"
  cp "$checkout"/tests/models/shapes{.tflite,_input.npy,_output.npy} .
  bin/enco run shapes.tflite -i shapes_input.npy -o outputs
  cmp <(tail -c 4 outputs/output_0.npy) <(tail -c 4 shapes_output.npy)
  bin/enco compile shapes.tflite --emit c --name net --self-test -o generated
  check_c_library generated "$checkout"
}

step_package() {
  local output
  output=$(cargo package --locked --workspace --allow-dirty --no-verify --offline 2>&1) ||
    { echo "$output" && return 1; }
  ! grep -A2 '^warning' <<<"$output"
}

step_doc() {
  RUSTDOCFLAGS='-D warnings' cargo doc --locked --workspace --no-deps
}

# Passes if an example is built from just these of our crates.
has_layers() {
  local example=example-$1
  shift
  diff <(printf '%s\n' "$example" "$@" | sort) \
    <(cargo tree --locked -p "$example" -e normal,build --prefix none | grep -F " ($PWD/" | cut -d' ' -f1 | sort -u)
}

# The examples' own tests run with the workspace's, where the driver has all its features.
step_layers() {
  local compiler=(coco-ir enco-passes) runtime=(neurun-core neurun-cpu neurun-kernels)
  has_layers pass nncc-core "${compiler[@]}"
  has_layers graph nncc-core "${runtime[@]}"
  has_layers backend nncc-core "${compiler[@]}" "${runtime[@]}" enco-lower enco-driver nncc-compose enco-onnx
  has_layers application nncc-core "${compiler[@]}" "${runtime[@]}" enco-lower enco-driver nncc-compose enco-tflite
  cargo check --locked -p example-application
}
