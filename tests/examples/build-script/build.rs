use std::env;

const MODEL: &str = "../../models/shapes.tflite";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={MODEL}");
    let target = env::var("TARGET")?;
    let request = enco::Compile::new(enco::Emit::Module, "shapes").target(&target);
    Ok(enco::Model::load(MODEL)?
        .compile(&request)?
        .files
        .write(env::var("OUT_DIR")?)?)
}
