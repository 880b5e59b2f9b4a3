//! Cargo does not know about the folders that macros embed, so name them here.

fn main() {
    for folder in ["plugins", "templates"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
