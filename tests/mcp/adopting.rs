use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::client::{CURRENT, Client, UPSTREAM, file};
use crate::support::Sandbox;

const CLIENT_CONFIG: &str = "\u{feff}{\r
  // As an editor saves it.\r
  \"mcpServers\": {\r
    \"My Lab\": {\"command\": \"sh\", \"args\": [\"server.sh\"], \"env\": {\"API_KEY\": \"the-labs-own-key\", \"PORT\": 80, \"DB_DSN\": \"host=db pw=hunter22\", \"EXTRA\": \"${env:LAB_EXTRA}\"}},\r
    \"gone\": {\"command\": \"./not-installed\"},\r
    \"old\": {\"type\": \"sse\", \"url\": \"http://old.test/sse\"},\r
  },\r
}";

#[test]
fn a_clients_configuration_becomes_one_that_works() {
    let sandbox = Sandbox::new();
    sandbox.write("server.sh", UPSTREAM);
    sandbox.write(".cursor/mcp.json", CLIENT_CONFIG);
    let made = sandbox.reach(&["init", "ours", "--from", ".cursor/mcp.json", "--json"]).exits(0).json();
    assert_eq!(
        (&made["replaces"], &made["server"]["env"]),
        (&json!(["My Lab", "gone"]), &json!({"LAB_EXTRA": "${env:LAB_EXTRA}"}))
    );
    let notes = made["notes"].to_string();
    assert!(notes.contains("old is left as it is") && notes.contains("gone could not be asked"), "{notes}");

    let written = file(&sandbox, "ours/tools.yaml") + &file(&sandbox, "ours/reach.yaml");
    assert!(!written.contains("the-labs-own-key") && !written.contains("hunter22"), "{written}");
    let secret = sandbox.path().join("ours/secrets/my_lab_api_key");
    assert_eq!(secret.metadata().unwrap().permissions().mode() & 0o077, 0);
    for check in ["test", "lint"] {
        sandbox.reach(&["policy", check, "--config-dir", "ours"]).exits(0);
    }

    let mut command = sandbox.command();
    command
        .args(made["server"]["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()))
        .env("LAB_EXTRA", "x");
    let mut client = Client::open(&mut command, CURRENT, json!({"elicitation": {}}));
    assert_eq!(client.call("my_lab__get_chart", json!({}))["structuredContent"]["bars"], 2);
    assert_eq!(file(&sandbox, "environment").trim(), "80 host=db pw=hunter22");
    for change in ["my_lab__mutate", "my_lab__admin_delete_all", "my_lab__get_env"] {
        assert_eq!(client.call(change, json!({}))["resultType"], "input_required");
    }

    let before = file(&sandbox, "ours/tools.yaml");
    assert!(
        sandbox
            .reach(&["init", "ours", "--from", ".cursor/mcp.json"])
            .exits(2)
            .stderr
            .contains("nothing is overwritten")
    );
    assert_eq!(file(&sandbox, "ours/tools.yaml"), before);
}

#[test]
fn a_file_that_cannot_be_used_says_why_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    for (text, why) in [
        ("{\n\"mcpServers\": {", "line 2"),
        ("{}", "no `mcpServers`"),
        (r#"{"servers": {"a": 1}}"#, "no server"),
    ] {
        sandbox.write("mcp.json", text);
        let run = sandbox.reach(&["init", "ours", "--from", "mcp.json"]).exits(2);
        assert!(run.stderr.contains(why) && !sandbox.path().join("ours").exists(), "{run:?}");
    }
}
