//! The files in `json/` are generated from the types. `REACH_UPDATE=1 cargo test` writes them again.

use std::path::Path;

use reach_schemas::{Action, Chain, Decision, Event, Outcome};
use schemars::schema_for;

#[test]
fn the_schema_files_are_current() {
    let schemas = [
        ("action", schema_for!(Action)),
        ("chain", schema_for!(Chain)),
        ("decision", schema_for!(Decision)),
        ("event", schema_for!(Event)),
        ("outcome", schema_for!(Outcome)),
    ];
    for (name, schema) in schemas {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("json/{name}.schema.json"));
        let generated = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("REACH_UPDATE").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        let is_current = std::fs::read_to_string(&path).is_ok_and(|on_disk| on_disk == generated);
        assert!(is_current, "{} is stale; run `REACH_UPDATE=1 cargo test -p reach-schemas`", path.display());
    }
}
