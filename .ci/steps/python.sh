# The linters for all Python, and the Python package.

# Puts the tools on the path. The package under test never goes into their environment.
use_python_tools() {
  python3 -c 'import ensurepip, tomllib' 2>/dev/null || skip_step 'Python 3.11 or later with venv'
  python3 -m venv "$tools/lint"
  "$tools/lint/bin/pip" install -q -r .ci/requirements.txt
  export PATH=$tools/lint/bin:$PATH
}

step_python() {
  use_python_tools
  git ls-files -z '*.py' '*.pyi' | xargs -0 ruff check --config .ci/ruff.toml
  git ls-files -z '*.py' '*.pyi' | xargs -0 ruff format --check --config .ci/ruff.toml
  git ls-files -z '*.py' '*.pyi' ':!*/enco-python/tests/*' | xargs -0 mypy --config-file .ci/mypy.ini
}

step_wheel() {
  use_python_tools
  local work checkout=$PWD
  work=$(mktemp -d)
  trap "rm -rf '$work'" EXIT
  copy_checkout "$work/source"
  # No other step builds the bindings, so Clippy is their compiler here.
  RUSTC_WORKSPACE_WRAPPER=clippy-driver maturin build --locked --profile dev "${unoptimised[@]}" \
    --manifest-path "$work/source/crates/enco-python/Cargo.toml" --target-dir target --out "$work" -- -D warnings
  rm -rf "$work/source"

  cd "$work"
  cp "$checkout"/tests/models/shapes{.tflite,_input.npy,_output.npy} .
  python3 -m venv --without-pip clean
  pip --python clean/bin/python install -q enco_python-*-cp311-abi3-manylinux*.whl
  clean/bin/python - <<'PYTHON'
import enco, numpy as np
model, image = enco.load("shapes.tflite"), np.load("shapes_input.npy")
np.testing.assert_array_equal(model.run(image), [np.load("shapes_output.npy")])
model.compile("generated", self_test=image)
PYTHON
  check_c_library generated "$checkout"

  # With nothing on the path, there is no Rust either.
  cp -r "$checkout"/tests/models/{counter,float} .
  local command=(env -i clean/bin/enco)
  "${command[@]}" run shapes.tflite -i shapes_input.npy -o outputs
  cmp <(tail -c 4 outputs/output_0.npy) <(tail -c 4 shapes_output.npy)
  [[ $("${command[@]}" generate counter --raw --prompt 1 --max-tokens 4) == *'2 3'* ]]
  "${command[@]}" quantize float/detector.onnx --samples float/samples --normalize 0..1 -o small.onnx
  "${command[@]}" compile small.onnx --emit rust -o crate

  if has_packages "${gpu_packages[@]}"; then use_software_gpu; fi
  # The tools' own NumPy gives way to the one that came with the wheel.
  export PYTHONPATH=$(echo "$work"/clean/lib/python*/site-packages)
  stubtest enco._native
  timeout 300 pytest -q -p no:cacheprovider "$checkout/crates/enco-python/tests"
}
