# The Android Neural Networks API.

step_nnapi() {
  $judge nnapi_client target/release
}
