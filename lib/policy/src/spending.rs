//! Totals within a sliding window. The router's budgets and their replay both count this way.
//!
//! A window is split into about a hundred slots, so a total takes the same room whatever the number of calls. An amount
//! counts until its whole slot has left the window, so a limit errs on the strict side, by at most one slot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const SLOTS: i64 = 100;
/// Lets 0.1 and 0.2 fit in 0.3.
const ROUNDING: f64 = 1e-12;

/// What was spent, by the time at which it expires. Times are milliseconds since 1970.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Spending(BTreeMap<i64, f64>);

impl Spending {
    /// When an amount that is spent `at` this time stops counting.
    pub fn expiry(at: i64, window_ms: i64) -> i64 {
        let width = (window_ms / SLOTS).max(1);
        (at / width + 1).saturating_mul(width).saturating_add(window_ms)
    }

    /// Whether a total is within its limit.
    pub fn fits(total: f64, max: f64) -> bool {
        total <= max * (1.0 + ROUNDING)
    }

    /// Forgets what has expired, and sums the rest.
    pub fn total_at(&mut self, now: i64) -> f64 {
        self.0.retain(|&expiry, _| expiry > now);
        self.0.values().sum()
    }

    /// A negative amount is a refund, which takes back no more than its slot holds.
    pub fn add(&mut self, expiry: i64, amount: f64) {
        let slot = self.0.entry(expiry).or_default();
        *slot = (*slot + amount).max(0.0);
    }

    /// When nothing will be left.
    pub fn last_expiry(&self) -> Option<i64> {
        self.0.keys().next_back().copied()
    }
}
