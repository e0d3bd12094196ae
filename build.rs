//! Lists the TypeScript that runs inside a child, so that the binary can carry it.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use walkdir::WalkDir;

const CARRIED: [&str; 3] = ["child", "pi-internals", "worker"];

fn main() -> Result<(), Box<dyn Error>> {
    let extension = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("extension");
    let mut rows = String::new();
    for folder in CARRIED {
        println!("cargo::rerun-if-changed=extension/{folder}");
        for entry in WalkDir::new(extension.join(folder)).sort_by_file_name() {
            let path = entry?.into_path();
            if path.extension().is_some_and(|ending| ending == "ts") {
                rows += &format!("({:?}, include_str!({path:?})),", path.strip_prefix(&extension)?);
            }
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("carried.rs"), format!("&[{rows}]"))?)
}
