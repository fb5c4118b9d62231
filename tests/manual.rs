//! The Rust examples of the manual, which `build.rs` gathers.

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn enter_the_root() -> std::io::Result<()> {
    std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

include!(concat!(env!("OUT_DIR"), "/manual.rs"));
