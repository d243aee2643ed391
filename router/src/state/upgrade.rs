//! What later releases have added to the tables. Each step can be repeated, and an older router can still use them.

use backon::Retryable;
use reach_connectors::backoff;

use super::{Database, StateError};

/// The `result` of a row that the first release wrote, whose `outcome` and waiting arguments are in clear.
pub(super) const UNSEALED: &str = "unsealed";

const COLUMNS: [(&str, &str); 3] = [
    // The whole outcome, encrypted. Empty while there is none, and once it has expired.
    ("result", "TEXT NOT NULL DEFAULT 'unsealed'"),
    // When `ending` was stored, in microseconds; 0 while there is none.
    ("ending_at", "BIGINT NOT NULL DEFAULT 0"),
    // The call's latest event, redacted, until a spool has it on disk.
    ("ending", "TEXT NOT NULL DEFAULT ''"),
];

const INDEXES: [&str; 3] = [
    "reach_calls_results ON reach_calls (began_at) WHERE result <> ''",
    "reach_calls_unsealed ON reach_calls (action_id) WHERE result = 'unsealed'",
    "reach_calls_endings ON reach_calls (ending_at) WHERE ending_at > 0",
];

pub(super) async fn upgrade(database: &Database) -> Result<(), StateError> {
    let add_what_is_missing = async || {
        for (name, definition) in COLUMNS {
            if database.run(&format!("SELECT {name} FROM reach_calls LIMIT 0"), Vec::new()).await.is_err() {
                database
                    .run(&format!("ALTER TABLE reach_calls ADD COLUMN {name} {definition}"), Vec::new())
                    .await?;
            }
        }
        for index in INDEXES {
            database.run(&format!("CREATE INDEX IF NOT EXISTS {index}"), Vec::new()).await?;
        }
        Ok(())
    };
    // Processes that start together race, and the loser gets an error.
    add_what_is_missing.retry(backoff(std::time::Duration::from_millis(20), 6)).await
}
