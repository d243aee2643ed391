//! Seeded tool calls whose text varies as real text does: a few common words, and a long tail of rare ones.

use jiff::{SignedDuration, Timestamp};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

pub(crate) const CALLS_PER_TRACE: usize = 20;
pub(crate) const USERS: usize = 5000;
/// The calls are spread evenly over the first quarter of 2026.
const FIRST_CALL: Timestamp = Timestamp::constant(1_767_225_600, 0);
const PERIOD_MICROS: usize = 90 * 86_400 * 1_000_000;
const VOCABULARY: usize = 200_000;
const CHINESE_VOCABULARY: usize = 20_000;
/// With its other fields, this much text makes an event of about 1 KB.
pub(crate) const USUAL_TEXT_BYTES: usize = 560;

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
    words: Vec<String>,
    chinese_words: Vec<String>,
    pub(crate) text_bytes: usize,
    /// The share of calls whose text is Chinese.
    pub(crate) chinese_share: f64,
}

impl SampleCalls {
    pub(crate) fn new(seed: u64, count: usize) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let words = (1..=VOCABULARY).map(|rank| latin_word(&mut random, rank)).collect();
        let character = |random: &mut SmallRng| char::from_u32(0x4e00 + 7 * zipf(random, 2900) as u32);
        let chinese_words =
            (0..CHINESE_VOCABULARY).map(|_| (0..2).filter_map(|_| character(&mut random)).collect());
        let chinese_words = chinese_words.collect();
        Self { seed, count, words, chinese_words, text_bytes: USUAL_TEXT_BYTES, chinese_share: 0.05 }
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// The word of this rank; 0 is the commonest.
    pub(crate) fn word(&self, rank: usize) -> &str {
        &self.words[rank]
    }

    pub(crate) fn chinese_word(&self, rank: usize) -> &str {
        &self.chinese_words[rank]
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
        let is_chinese = random.random_bool(self.chinese_share);
        let query = self.text(&mut random, 50, is_chinese);
        let text = self.text(&mut random, self.text_bytes, is_chinese);
        let receipt = hex::encode(random.random::<[u8; 8]>());
        SampleCall {
            trace_id: of_trace.random(),
            id: random.random(),
            time: self.began(number),
            micros: random.random_range(2_000..800_000),
            agent: format!("agent-{}", of_trace.random_range(0..20)),
            user: format!("u_{}", trace % USERS),
            tool: format!("{}.{}", self.word(100 + zipf(&mut random, 8)), self.word(200 + zipf(&mut random, 6))),
            failed: random.random_bool(0.02),
            args: json!({"order_id": self.order_id(number), "amount": random.random_range(1..1000), "query": query})
                .to_string(),
            result: json!({"receipt": receipt, "items": random.random_range(0..300), "text": text}).to_string(),
        }
    }

    fn text(&self, random: &mut SmallRng, bytes: usize, is_chinese: bool) -> String {
        let (words, gap, stop) =
            if is_chinese { (&self.chinese_words, "", "。") } else { (&self.words, " ", ". ") };
        let mut text = String::with_capacity(bytes + 16);
        while text.len() < bytes {
            text += &words[zipf(random, words.len())];
            text += if random.random_ratio(1, 12) { stop } else { gap };
        }
        text
    }
}

/// A rank below `size`, with rank n about 1/n as likely as the first.
fn zipf(random: &mut SmallRng, size: usize) -> usize {
    ((size as f64).powf(random.random()) as usize).clamp(1, size) - 1
}

/// Common words are short, and letters come about as often as in English.
fn latin_word(random: &mut SmallRng, rank: usize) -> String {
    const LETTERS: [&[u8]; 2] = [b"ttttnnnsssrrrhhddllcmfwygpbvk", b"eeeeaaaoooiiiu"];
    let length = 2 + rank.ilog(6) as usize + random.random_range(0..3);
    let first = random.random_range(0..2);
    let letters = (first..first + length).map(|place| LETTERS[place % 2]);
    letters.map(|letters| char::from(letters[random.random_range(0..letters.len())])).collect()
}
