# Damaged and hostile models.

step_fuzz_targets() {
  cargo fmt --manifest-path tests/fuzz/Cargo.toml --check
  # The workspace's versions and folder let it reuse what `lint` has checked.
  cp Cargo.lock tests/fuzz/
  cargo clippy --manifest-path tests/fuzz/Cargo.toml --target-dir target --no-default-features -- -D warnings
}

step_limits() {
  needs_program prlimit
  local capped='target."cfg(unix)".runner=["prlimit", "--as=2147483648", "--cpu=60"]'
  cargo test --locked --workspace --test library --test import --config "$capped" -- --test-threads 2 \
    limits:: damage:: files:: refusals:: stateful::
}

step_abuse() {
  needs_shared
  $judge abuse corpus --enco "$enco" --only 'hello|micro_speech|mnist|mww|rnet|circle' --copies 20
}
