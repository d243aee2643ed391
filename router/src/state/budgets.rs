//! Counts and sums within a sliding window.
//!
//! A bucket is one row, which holds its [`Spending`].

use std::collections::BTreeMap;

use reach_policy::Spending;
use serde::{Deserialize, Serialize};

use super::{Database, Param, State, StateError, now_ms};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Spend {
    pub(crate) bucket: String,
    /// Negative to give back what a call that never ran had spent.
    pub(crate) amount: f64,
    pub(crate) max: f64,
    pub(crate) window_ms: i64,
    /// When the call was made. It names the slot, so a refund lands where its spend did.
    pub(crate) at: i64,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Spent {
    /// The total, this spend included.
    pub(crate) used: f64,
    /// If not, nothing was taken.
    pub(crate) fits: bool,
}

impl Spend {
    fn take_from(&self, slots: &mut Spending, now: i64) -> Spent {
        let used = slots.total_at(now) + self.amount;
        let fits = self.amount < 0.0 || Spending::fits(used, self.max);
        if fits {
            slots.add(Spending::expiry(self.at, self.window_ms), self.amount);
        }
        Spent { used, fits }
    }
}

impl State {
    pub(crate) async fn spend(&self, spend: Spend) -> Result<Spent, StateError> {
        self.spends.submit(spend).await
    }
}

pub(super) async fn apply(database: Database, spends: Vec<Spend>) -> Vec<Result<Spent, StateError>> {
    let mut by_bucket: BTreeMap<&str, Vec<(usize, &Spend)>> = BTreeMap::new();
    for (index, spend) in spends.iter().enumerate() {
        by_bucket.entry(&spend.bucket).or_default().push((index, spend));
    }
    let mut answers = BTreeMap::new();
    for (bucket, spends) in by_bucket {
        let (indexes, spends): (Vec<_>, Vec<_>) = spends.into_iter().unzip();
        match spend_from(&database, bucket, &spends).await {
            Ok(spent) => answers.extend(indexes.into_iter().zip(spent.into_iter().map(Ok))),
            Err(error) => answers.extend(indexes.into_iter().map(|index| (index, Err(error.clone())))),
        }
    }
    answers.into_values().collect()
}

async fn spend_from(database: &Database, bucket: &str, spends: &[&Spend]) -> Result<Vec<Spent>, StateError> {
    // Compare and swap. Losing means that another router got through, so this ends.
    loop {
        let read = "SELECT slots FROM reach_budgets WHERE bucket = $1";
        let row = database.run(read, vec![bucket.into()]).await?.pop();
        let before = row.map(|row| row.text(0)).transpose()?.unwrap_or_else(|| "{}".into());
        let mut slots: Spending = serde_json::from_str(&before)?;
        let now = now_ms();
        let answers = spends.iter().map(|spend| spend.take_from(&mut slots, now)).collect();
        let after = serde_json::to_string(&slots)?;
        if after == before {
            return Ok(answers);
        }
        let write = "INSERT INTO reach_budgets (bucket, slots, due_at) VALUES ($1, $2, $3) \
                     ON CONFLICT (bucket) DO UPDATE SET slots = $2, due_at = $3 \
                     WHERE reach_budgets.slots = $4 RETURNING due_at";
        let due_at = slots.last_expiry().unwrap_or(now);
        let params = vec![bucket.into(), Param::Text(after), Param::Number(due_at), Param::Text(before)];
        if !database.run(write, params).await?.is_empty() {
            return Ok(answers);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn spend(amount: f64, max: f64, at: i64) -> Spend {
        Spend { bucket: String::new(), amount, max, window_ms: 1000, at }
    }

    #[test]
    fn cents_add_up_and_a_refund_makes_room() {
        let mut slots = Spending::default();
        assert!(
            spend(0.1, 0.3, 0).take_from(&mut slots, 0).fits
                && spend(0.2, 0.3, 5).take_from(&mut slots, 5).fits
        );
        assert!(!spend(0.01, 0.3, 6).take_from(&mut slots, 6).fits);
        spend(-0.2, 0.3, 5).take_from(&mut slots, 500);
        assert!(spend(0.2, 0.3, 600).take_from(&mut slots, 600).fits);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_window_ever_holds_more_than_the_limit(steps in prop::collection::vec((0..200_i64, 1..40_u8), 0..200)) {
            let (mut slots, mut now, mut taken) = (Spending::default(), 0, Vec::new());
            for (gap, amount) in steps {
                now += gap;
                let amount = f64::from(amount);
                let within = |span| taken.iter().filter(|(at, _)| now - at <= span).map(|(_, sum)| sum).sum::<f64>();
                if spend(amount, 100.0, now).take_from(&mut slots, now).fits {
                    prop_assert!(within(1000) + amount <= 100.0);
                    taken.push((now, amount));
                } else {
                    prop_assert!(within(1010) + amount > 100.0);
                }
            }
        }
    }
}
