//! The limits of docs/limits.md that are cheap to reach. Each is met exactly, passed by one, and passed by far.

mod files;
mod requests;

/// Tries an input of each size. `attempt` gives the refusal, which must hold `says`.
#[track_caller]
fn check(what: &str, [limit, far]: [usize; 2], says: &str, attempt: impl Fn(usize) -> Result<(), String>) {
    assert_eq!(attempt(limit), Ok(()), "{what}: {limit}");
    for size in [limit + 1, far] {
        let refusal = attempt(size).expect_err(&format!("{what}: {size} is taken"));
        assert!(refusal.contains(says) && refusal.len() < 2000, "{what}: {size}: {refusal:.2000}");
    }
}

fn letters(count: usize) -> String {
    "x".repeat(count)
}
