//! Lists the TypeScript that runs inside a child, so that the binary can carry it, and sizes the stack on Windows.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use walkdir::WalkDir;

const CARRIED: [&str; 3] = ["child", "pi-internals", "worker"];
/// What Unix gives the main thread. Windows gives 1 or 2 MiB, which a request can overflow.
const STACK_BYTES: usize = 8 << 20;

fn main() -> Result<(), Box<dyn Error>> {
    if env::var("CARGO_CFG_TARGET_OS")? == "windows" {
        let flag = if env::var("CARGO_CFG_TARGET_ENV")? == "msvc" { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={flag}{STACK_BYTES}");
    }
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
