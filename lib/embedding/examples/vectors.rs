//! Prints a vector for each line of standard input: `cargo run --example vectors MODEL_FOLDER`.

use std::io::{self, Write};
use std::path::PathBuf;

use reach_embedding::{Folder, Role};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("name the model's folder")?);
    let model = Folder::open(&folder)?.load()?;
    let lines: Vec<String> = io::stdin().lines().collect::<Result<_, _>>()?;
    for vector in model.embed(Role::Query, &lines)? {
        writeln!(io::stdout(), "{vector:?}")?;
    }
    Ok(())
}
