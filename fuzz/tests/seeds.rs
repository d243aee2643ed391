//! The seeds hold every promise, and are up to date.
#![cfg(test)]

use std::fs;

#[test]
fn every_seed_passes_its_target() {
    for (name, bytes) in reach_fuzz::signed_seeds() {
        let path = format!("seeds/storage/{name}");
        if std::env::var_os("REACH_UPDATE").is_some() {
            fs::write(&path, &bytes).unwrap();
        }
        assert!(fs::read(&path).unwrap() == bytes, "{path} is stale; run this test with REACH_UPDATE=1");
    }
    for folder in fs::read_dir("seeds").unwrap().map(Result::unwrap) {
        let target = reach_fuzz::target(folder.file_name().to_str().unwrap()).unwrap();
        for seed in fs::read_dir(folder.path()).unwrap().map(|seed| seed.unwrap().path()) {
            println!("{}", seed.display());
            target(&fs::read(seed).unwrap());
        }
    }
}
