//! libFuzzer around the target that `REACH_FUZZ_TARGET` names.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<reach_fuzz::Target> = LazyLock::new(|| {
    let wanted = std::env::var("REACH_FUZZ_TARGET").unwrap_or_default();
    reach_fuzz::target(&wanted).unwrap_or_else(|| {
        eprintln!("set REACH_FUZZ_TARGET to the name of a folder in fuzz/seeds");
        std::process::exit(2)
    })
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
