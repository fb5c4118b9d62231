# From sound to keyword: the signal operators, and the example firmware that uses them.

# hears WORDS [VARIABLE=VALUE...] passes if the firmware prints just these keywords.
hears() {
  local output
  output=$(timeout 600 make -s run ENCO="$enco" "${@:2}" 2>&1) || { echo "$output" && return 1; }
  echo "$output"
  [[ $(sed -n 's/^heard \(\w*\),.*/\1/p' <<<"$output" | xargs) == "$1" ]]
}

# Passes if the front end in this folder has little code, and no arithmetic on doubles.
is_small_front_end() {
  local symbols code
  symbols=$(arm-none-eabi-nm "$1/libfront.a")
  code=$(arm-none-eabi-size -A "$1/libfront.a" | awk '$1 ~ /^\.text/ { sum += $2 } END { print sum }')
  echo "the front end has $code bytes of code"
  ((code > 0 && code <= 16000)) && ! grep -E '__(add|mul|div)df3|__aeabi_d' <<<"$symbols"
}

step_keyword() {
  install_packages "${cortex_m_packages[@]}"
  use_rust_targets $cortex_m4
  use_qemu_system
  cd tests/examples/keyword
  rm -rf build
  hears 'no unknown yes'
  is_small_front_end build/cortex-m4

  has_shared 'published models' || return 0
  local word published=(
    OUT=build/published
    FRONT="$corpus/../field/audio_frontend_int8/model.tflite"
    CLASSIFIER="$corpus/micro_speech_int8/model.tflite"
  )
  for word in yes no; do
    hears $word "${published[@]}" SOUND="$corpus/_samples/${word}_1000ms.wav"
  done
  is_small_front_end build/published
}
