# libenco, as programs outside the checkout use it.

# The pool's workers live until the process ends, so what they hold is "possibly lost".
under_valgrind() {
  valgrind -q --fair-sched=yes --error-exitcode=1 --leak-check=full \
    --{show,errors-for}-leak-kinds=definite,indirect "$@"
}

# Passes if the C program and both builds of the C++ one agree. The arguments go before each.
agree_on_sequences() {
  local model=$1 program
  shift
  "$@" ./sequences "$model" 3 16 7 | tee answers
  for program in build/sequences_{enco,static}; do
    "$@" "$program" "$model" 3 16 7 >again
    cmp answers again
  done
}

step_libenco() {
  install_packages cmake g++ pkgconf valgrind
  local work checkout=$PWD
  work=$(mktemp -d)
  trap "rm -rf '$work'" EXIT
  ENCO_CAPI=$built/libenco_capi.a cargo xtask install-libenco "$work/installed"
  cp tests/libenco/* "$work"
  awk '/^```/ { inside = $0 == "```c"; next } inside' docs/c.md >"$work/example.c"
  cd "$work"
  # Nothing in it may depend on where it was installed.
  mv installed prefix

  local declared symbols=(nm --defined-only --extern-only --format=just-symbols)
  declared=$(grep -oP '\benco_\w+(?=\()' prefix/include/enco.h | sort)
  diff <(echo "$declared") <("${symbols[@]}" prefix/lib/libenco.a | sort)
  diff <(echo "$declared") <("${symbols[@]}" --dynamic prefix/lib/libenco.so | sort)

  for program in contract example sequences; do
    cc -std=c99 -pedantic -Wall -Wextra -Werror -pthread $program.c -o $program \
      $(PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config --cflags --libs enco) -Wl,-rpath,"$work/prefix/lib"
  done
  cmake -B build -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
  cmake --build build >/dev/null

  (cd "$checkout" && [[ $("$work/example") == 'logits: 1 x 3 x 128' ]])
  (cd "$checkout/tests/models" && under_valgrind "$work/contract")
  agree_on_sequences "$checkout/tests/models/float/language.onnx" under_valgrind
  has_shared MiniLM || return 0
  agree_on_sequences "$judge_cache/large/minilm_f32_onnx/model.onnx"
}
