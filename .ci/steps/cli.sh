# The command and the library as people use them: the README's lines, photos, a browser, and many threads.

# `cargo test` replays the transcripts of the manual. These are the README's bare commands.
step_readme() {
  local desk=target/ci/readme commands
  commands=$(awk '/^```/ { shell = $0 == "```sh" } shell && /^enco /' README.md)
  rm -rf "$desk" && mkdir -p "$desk/tests" && cp -r tests/models "$desk/tests"
  cd "$desk"
  PATH=$(dirname "$enco"):$PATH bash -euxc "$commands" >/dev/null
}

step_photos() {
  needs_shared
  local samples=$corpus/_samples labels=target/ci/labels.txt answer
  mkdir -p target/ci
  for edit in '' 's/$/\r/' '1s/^/\xef\xbb\xbf/'; do
    sed "$edit" "$samples/imagenet_labels.txt" >"$labels"
    answer=$("$enco" run "$corpus/mobilenet_v2_uint8/model.tflite" -i "$samples/parrot.jpg" --labels "$labels" --top 1)
    grep '^macaw ' <<<"$answer"
  done
}

step_report() {
  install_packages chromium-headless-shell
  local out=$PWD/target/ci/report verdict
  local flags=(--disable-gpu --disable-background-networking --allow-file-access-from-files)
  # Chromium has no sandbox for root.
  ((EUID)) || flags+=(--no-sandbox)
  rm -rf "$out"
  "$enco" report tests/command/hostile.coco --seconds 0 -o "$out/hostile.html"
  "$enco" report "$sample" --seconds 0 -o "$out/shapes.html"
  local large=$corpus/ultraface_rfb_onnx/model.onnx
  has_shared 'the page of a large model' || large=$sample
  "$enco" report "$large" --seconds 0 -o "$out/large.html"
  cp tests/command/browser.html "$out"
  verdict=$(timeout 60 chromium-headless-shell "${flags[@]}" --user-data-dir="$out/profile" --dump-dom "file://$out/browser.html" |
    grep -m1 -o '<title>.*</title>')
  echo "$verdict"
  [[ $verdict == '<title>passed</title>' ]]
}

step_soak() {
  "$built/soak" "$sample"
}
