# Sourced by .ci/run: tools for other targets, kept in $tools.
#
# Users run `rustup target add`. CI cannot, so Cargo builds each target's `core` from source in a private sysroot.

install_packages() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends "$@"
}

use_cross_rust() {
  local version folder
  version=$(rustc --version | cut -d' ' -f2)
  folder=$tools/rust-$version
  if [[ ! -e $folder/sysroot/lib/rustlib/src ]]; then
    rm -rf "$folder"
    micromamba create -q -y -p "$folder/src" -c conda-forge --no-deps "rust-src=$version"
    mkdir "$folder/sysroot"
    cp -a "$(rustc --print sysroot)"/{bin,lib} "$folder/sysroot"
    ln -sfT "$folder/src/lib/rustlib/src" "$folder/sysroot/lib/rustlib/src"
  fi
  export PATH=$folder/sysroot/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=core
}

# It is unpacked and not installed, since its package conflicts with a newer qemu-utils.
use_qemu_system() {
  local folder=$tools/qemu
  if [[ ! -e $folder/bin/qemu-system-arm ]]; then
    mkdir -p "$folder/bin"
    apt-get update -qq
    apt-get -s install --no-install-recommends qemu-system-arm | awk '$1 == "Inst" { print $2 }' |
      (cd "$folder" && xargs apt-get -qq download qemu-system-arm)
    for package in "$folder"/*.deb; do dpkg -x "$package" "$folder"; done
    ln -s ../usr/bin/qemu-system-arm "$folder/bin"
  fi
  export PATH=$folder/bin:$PATH LD_LIBRARY_PATH=$folder/usr/lib/x86_64-linux-gnu:$folder/lib/x86_64-linux-gnu
}
