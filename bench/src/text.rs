//! Seeded text of the kinds that tools return: prose, source code, logs and rows of JSON.
//!
//! Its words vary as real words do, with a few common ones and a long tail of rare ones. Its punctuation, escapes, ids
//! and numbers are what make real text cost more than prose to parse, redact and index.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

const VOCABULARY: usize = 200_000;
const CHINESE_VOCABULARY: usize = 20_000;
/// Names in code, and fields in rows, come from so many of the commonest words.
const NAMES: usize = 2000;

pub(crate) struct Words {
    latin: Vec<String>,
    chinese: Vec<String>,
}

impl Words {
    pub(crate) fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let latin = (1..=VOCABULARY).map(|rank| latin_word(&mut random, rank)).collect();
        let character = |random: &mut SmallRng| char::from_u32(0x4e00 + 7 * zipf(random, 2900) as u32);
        let chinese =
            (0..CHINESE_VOCABULARY).map(|_| (0..2).filter_map(|_| character(&mut random)).collect());
        Self { latin, chinese: chinese.collect() }
    }

    /// The word of this rank; 0 is the commonest.
    pub(crate) fn word(&self, rank: usize) -> &str {
        &self.latin[rank]
    }

    pub(crate) fn chinese_word(&self, rank: usize) -> &str {
        &self.chinese[rank]
    }

    /// A result of about this size, of any kind but Chinese.
    pub(crate) fn any(&self, random: &mut SmallRng, bytes: usize) -> Value {
        match random.random_range(0..10) {
            0..4 => fill(bytes, || self.line_of_code(random)).into(),
            4..6 => fill(bytes, || self.line_of_a_log(random)).into(),
            6..8 => self.rows(random, bytes),
            _ => self.prose(random, bytes).into(),
        }
    }

    pub(crate) fn prose(&self, random: &mut SmallRng, bytes: usize) -> String {
        sentences(random, &self.latin, [" ", ". "], bytes)
    }

    pub(crate) fn chinese_prose(&self, random: &mut SmallRng, bytes: usize) -> String {
        sentences(random, &self.chinese, ["", "。"], bytes)
    }

    pub(crate) fn rows(&self, random: &mut SmallRng, bytes: usize) -> Value {
        const ROW_BYTES: usize = 150;
        let [first, second] = [0, 1].map(|_| self.word(30 + zipf(random, 50)));
        let row = |_| {
            let (id, note) = (random.random_range(1000..100_000), self.prose(random, 20));
            let date = format!("2026-{:02}-{:02}", random.random_range(1..13), random.random_range(1..29));
            let prices =
                json!({"basic": random.random_range(50..200), "business": random.random_range(200..500)});
            json!({"id": format!("HAT{id}"), "date": date, first: self.name(random), second: note, "status": "available", "prices": prices})
        };
        (0..bytes.div_ceil(ROW_BYTES)).map(row).collect()
    }

    fn name(&self, random: &mut SmallRng) -> &str {
        self.word(zipf(random, NAMES))
    }

    fn line_of_code(&self, random: &mut SmallRng) -> String {
        let [a, b, c, d] = [0; 4].map(|_| self.name(random));
        let code = match random.random_range(0..7) {
            0 => format!("def {a}_{b}(self, {c}, {d}=None):"),
            1 => format!("    if {a} is not None and self.{b}_{c}:"),
            2 => format!("        {a} = self.{b}[\"{c}\"].get({d}, {})", zipf(random, 100)),
            3 => format!("        return sorted({a}.{b}(), key={c})"),
            4 => format!("        raise ValueError(f\"{a} {b} {{{c}!r}}\")"),
            5 => format!("    # {}", self.prose(random, 40)),
            _ => format!("from {a}.{b} import {c}"),
        };
        format!("{:6}\t{code}\n", random.random_range(1..900))
    }

    fn line_of_a_log(&self, random: &mut SmallRng) -> String {
        let ([a, b, c], [minute, second]) =
            ([0; 3].map(|_| self.name(random)), [0; 2].map(|_| random.random_range(0..60)));
        match random.random_range(0..4) {
            0 => format!("tests/{a}/test_{b}.py::test_{c} PASSED [{minute:3}%]\n"),
            1 => format!("  File \"/srv/app/{a}/{b}.py\", line {}, in {c}\n", random.random_range(1..900)),
            2 => format!("GET https://api.shop.test/v2/{a}/{:08x} 200 {second} ms\n", random.random::<u32>()),
            _ => format!("2026-03-01 10:{minute:02}:{second:02} INFO {a}.{b}: {}\n", self.prose(random, 30)),
        }
    }
}

fn fill(bytes: usize, mut next: impl FnMut() -> String) -> String {
    let mut text = String::with_capacity(bytes + 128);
    while text.len() < bytes {
        text += &next();
    }
    text
}

fn sentences(random: &mut SmallRng, words: &[String], [gap, stop]: [&str; 2], bytes: usize) -> String {
    let mut text = String::with_capacity(bytes + 16);
    while text.len() < bytes {
        text += &words[zipf(random, words.len())];
        text += if random.random_ratio(1, 12) { stop } else { gap };
    }
    text
}

/// A rank below `size`, with rank n about 1/n as likely as the first.
pub(crate) fn zipf(random: &mut SmallRng, size: usize) -> usize {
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
