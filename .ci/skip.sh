# Sourced by .ci/run: passing over what this machine cannot check.

# Steps run in processes of their own, so the list is a file.
skipped=$(mktemp)
trap 'rm -f "$skipped"' EXIT

# note_skipped PART NEED
note_skipped() {
  if [[ ${CI:-} == true ]]; then
    echo "error: $step needs $2 for $1, and CI=true skips nothing" >&2
    exit 1
  fi
  echo "skipped in $step: $1, for want of $2" | tee -a "$skipped"
}

# skip_step NEED ends the step.
skip_step() {
  note_skipped 'the step' "$1"
  exit 0
}

# has_shared PART passes if ../shared is there, and otherwise notes that this part of the step is skipped.
has_shared() {
  [[ -x $judge && -d $corpus ]] && return
  note_skipped "$1" ../shared
  return 1
}

needs_shared() {
  has_shared 'the step' || exit 0
}

needs_program() {
  command -v "$1" >/dev/null || skip_step "$1"
}

list_skipped() {
  [[ -s $skipped ]] || return 0
  echo '== not checked'
  sort -u "$skipped"
}
