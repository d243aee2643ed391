//! Seeded tool calls.

use jiff::{SignedDuration, Timestamp};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::text::{Words, zipf};

pub(crate) const CALLS_PER_TRACE: usize = 20;
pub(crate) const USERS: usize = 5000;
/// The calls are spread evenly over the first quarter of 2026.
const FIRST_CALL: Timestamp = Timestamp::constant(1_767_225_600, 0);
const PERIOD_MICROS: usize = 90 * 86_400 * 1_000_000;
/// With this much text, a call's arguments and result come to about 1 KB.
pub(crate) const USUAL_TEXT_BYTES: usize = 800;

/// One call, before it is put in any format.
pub(crate) struct SampleCall {
    pub(crate) trace_id: [u8; 16],
    pub(crate) id: [u8; 8],
    pub(crate) time: Timestamp,
    pub(crate) micros: u64,
    pub(crate) agent: String,
    pub(crate) user: String,
    pub(crate) tool: String,
    pub(crate) failed: bool,
    pub(crate) args: String,
    pub(crate) result: String,
}

/// Makes any call of a run from its number alone, so that a query can be checked without keeping the input.
pub(crate) struct SampleCalls {
    seed: u64,
    count: usize,
    pub(crate) words: Words,
    pub(crate) text_bytes: usize,
    /// The share of calls whose text is Chinese.
    pub(crate) chinese_share: f64,
}

impl SampleCalls {
    pub(crate) fn new(seed: u64, count: usize) -> Self {
        Self { seed, count, words: Words::new(seed), text_bytes: USUAL_TEXT_BYTES, chinese_share: 0.05 }
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// An id that only this call's arguments hold.
    pub(crate) fn order_id(&self, number: usize) -> String {
        format!("SO-{}", 10_000_000 + (number as u64 * 7_368_787 + self.seed) % 89_999_999)
    }

    pub(crate) fn began(&self, number: usize) -> Timestamp {
        let step = number % CALLS_PER_TRACE;
        let jitter = number.wrapping_mul(0x9e37_79b9) % 90_000;
        let micros = PERIOD_MICROS / self.count * (number - step) + step * 900_000 + jitter;
        FIRST_CALL + SignedDuration::from_micros(micros as i64)
    }

    pub(crate) fn get(&self, number: usize) -> SampleCall {
        let trace = number / CALLS_PER_TRACE;
        let mut of_trace = SmallRng::seed_from_u64((self.seed << 40) ^ (1 << 39) ^ trace as u64);
        let mut random = SmallRng::seed_from_u64((self.seed << 40) ^ number as u64);
        let (words, bytes) = (&self.words, self.text_bytes);
        let (query, text) = match random.random_bool(self.chinese_share) {
            true => (words.chinese_prose(&mut random, 50), words.chinese_prose(&mut random, bytes).into()),
            false => (words.prose(&mut random, 50), words.any(&mut random, bytes)),
        };
        let receipt = hex::encode(random.random::<[u8; 8]>());
        SampleCall {
            trace_id: of_trace.random(),
            id: random.random(),
            time: self.began(number),
            micros: random.random_range(2_000..800_000),
            agent: format!("agent-{}", of_trace.random_range(0..20)),
            user: format!("u_{}", trace % USERS),
            tool: format!("{}.{}", words.word(100 + zipf(&mut random, 8)), words.word(200 + zipf(&mut random, 6))),
            failed: random.random_bool(0.02),
            args: json!({"order_id": self.order_id(number), "amount": random.random_range(1..1000), "query": query})
                .to_string(),
            result: json!({"receipt": receipt, "items": random.random_range(0..300), "text": text}).to_string(),
        }
    }
}
