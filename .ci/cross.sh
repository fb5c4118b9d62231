# Sourced by .ci/run: tools for other targets, kept in $tools.

has_packages() {
  dpkg -s "$@" >/dev/null 2>&1
}

can_install() {
  ((EUID == 0)) && command -v apt-get >/dev/null
}

install_packages() {
  has_packages "$@" && return
  can_install || skip_step "the Debian packages $*"
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends "$@"
}

# Does what `rustup target add` would, which CI cannot use: it builds each target's standard library from source,
# into a private copy of the toolchain.
use_rust_targets() {
  local version folder target crates
  version=$(rustc --version | cut -d' ' -f2)
  folder=$tools/rust-$version
  if [[ ! -e $folder/sysroot/lib/rustlib/src ]]; then
    needs_program micromamba
    rm -rf "$folder"
    micromamba create -q -y -p "$folder/src" -c conda-forge --no-deps "rust-src=$version"
    mkdir "$folder/sysroot"
    cp -a "$(rustc --print sysroot)"/{bin,lib} "$folder/sysroot"
    ln -sfT "$folder/src/lib/rustlib/src" "$folder/sysroot/lib/rustlib/src"
  fi
  export PATH=$folder/sysroot/bin:$PATH

  local missing=()
  for target; do compgen -G "$folder/sysroot/lib/rustlib/$target/lib/liballoc-*" >/dev/null || missing+=("$target"); done
  ((${#missing[@]})) || return 0
  rm -rf "$folder/empty"
  mkdir -p "$folder/empty/src"
  printf '[package]\nname = "empty"\nedition = "2024"\n[workspace]\n' >"$folder/empty/Cargo.toml"
  echo '#![no_std]' >"$folder/empty/src/lib.rs"
  [[ $1 == *-linux-* ]] && crates=std,test || crates=core,alloc
  RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Cembed-bitcode=yes cargo build -q --release -Zbuild-std=$crates \
    --manifest-path "$folder/empty/Cargo.toml" --target-dir "$folder/empty/target" "${missing[@]/#/--target=}"
  for target in "${missing[@]}"; do
    rm -rf "${folder:?}/sysroot/lib/rustlib/$target"
    install -D -t "$folder/sysroot/lib/rustlib/$target/lib" "$folder/empty/target/$target"/release/deps/*.{rlib,rmeta}
  done
}

# They are unpacked and not installed, since their packages conflict with a newer qemu-utils.
use_qemu_system() {
  local folder=$tools/qemu
  if [[ ! -e $folder/bin/qemu-system-riscv32 ]]; then
    can_install || skip_step "root's right to fetch qemu-system-arm"
    mkdir -p "$folder/bin"
    apt-get update -qq
    apt-get -s install --no-install-recommends qemu-system-{arm,misc} | awk '$1 == "Inst" { print $2 }' |
      (cd "$folder" && xargs apt-get -qq download qemu-system-{arm,misc})
    for package in "$folder"/*.deb; do dpkg -x "$package" "$folder"; done
    ln -sf ../usr/bin/qemu-system-{arm,riscv32} "$folder/bin"
  fi
  export PATH=$folder/bin:$PATH LD_LIBRARY_PATH=$folder/usr/lib/x86_64-linux-gnu:$folder/lib/x86_64-linux-gnu
}
