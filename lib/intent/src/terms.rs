//! Text as words, stems and letter groups. Chinese, Japanese and Korean go by characters and their pairs.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use rust_stemmers::{Algorithm, Stemmer};
use xxhash_rust::xxh3::xxh3_64;

/// Grammar and courtesy, which say nothing of the task.
const EMPTY_WORDS: &str = "a about above after again all also am an and any anything are as at be because been \
    before being below between both but by can could d did do does doing don down during each either else even \
    ever every few for from further had has have having he her here hers him his how however i if in into is it \
    its itself just ll m may me might more most much must my myself no nor not of off on once one only onto or \
    other our ours out over own per quite rather re really s same shall she should so some someone something \
    such t than that the their them then there these they this those through to too under until up upon us ve \
    very via was we were what whatever when where whether which while who whom whose why will with within \
    without would yes yet you your yours \
    hi hello hey bye goodbye please kindly thanks thank ok okay sure sorry appreciate \
    的 了 吗 呢 吧 啊 请 帮 我 你 您 好 谢 是 一 下 个 把";
/// Words that nearly any request or description may use.
const VAGUE_WORDS: &str = "able access allow app ask assist assistance available based best better certain \
    comprehensive current detail different easy enable ensure find get give go good great help include \
    information interested know let like look make many need new obtain offer particular plugin possible \
    provide regarding related relevant request require see show specific take tell thing think tool try use \
    user using various want way well wonder";
const VAGUE_WEIGHT: f32 = 0.15;
/// These make one word with the verb before them: "look up" is "lookup".
const PARTICLES: [&str; 3] = ["up", "out", "off"];
/// Verbs that no read can satisfy.
const CHANGES: &str = "cancel delete remove erase drop destroy purge refund pay revoke 取消 删除 移除 撤销";
/// How a term's weight grows with its count.
const COUNT_POWER: f32 = 0.6;

static STEMMER: LazyLock<Stemmer> = LazyLock::new(|| Stemmer::create(Algorithm::English));
static EMPTY: LazyLock<HashSet<&str>> = LazyLock::new(|| EMPTY_WORDS.split(' ').collect());
static VAGUE: LazyLock<HashSet<String>> =
    LazyLock::new(|| VAGUE_WORDS.split(' ').map(|word| STEMMER.stem(word).into()).collect());

/// The weight of each term of a text, by the term's hash.
pub(super) type Terms = HashMap<u64, f32>;

struct Word {
    text: String,
    stem: String,
    /// How many times it counts.
    count: f32,
}

/// The words of a text that carry meaning, in order.
#[derive(Default)]
pub(super) struct Words(Vec<Word>);

impl Words {
    pub(super) fn of(text: &str) -> Self {
        Self::default().and(text, 1.0)
    }

    /// Adds a text whose words each count `count` times.
    pub(super) fn and(mut self, text: &str, count: f32) -> Self {
        let mut words: Vec<String> = split(text).into_iter().map(str::to_lowercase).collect();
        for place in 1..words.len() {
            if PARTICLES.contains(&words[place].as_str()) && !EMPTY.contains(words[place - 1].as_str()) {
                words[place] = format!("{}{}", words[place - 1], words[place]);
            }
        }
        let meaningful = words.into_iter().filter(|word| !EMPTY.contains(word.as_str()));
        self.0.extend(meaningful.map(|text| {
            let stem = STEMMER.stem(&text).into_owned();
            Word { count: if VAGUE.contains(&stem) { count * VAGUE_WEIGHT } else { count }, text, stem }
        }));
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every word of the phrase is here, in any form and order.
    pub(super) fn contain(&self, phrase: &str) -> bool {
        let phrase = Self::of(phrase);
        !phrase.is_empty() && phrase.0.iter().all(|wanted| self.0.iter().any(|word| word.stem == wanted.stem))
    }

    /// Whether they open with an order to undo or destroy something.
    pub(super) fn order_a_change(&self) -> bool {
        let opening: Vec<&str> =
            self.0.iter().filter(|word| word.count >= 1.0).take(2).map(|word| word.text.as_str()).collect();
        CHANGES.split(' ').any(|verb| opening.first() == Some(&verb) || opening.concat() == verb)
    }

    pub(super) fn stems(&self) -> Terms {
        let singles = self.0.iter().map(|word| (word.stem.clone(), word.count));
        let is_character = |word: &Word| word.text.starts_with(is_unspaced);
        let pairs = self.0.windows(2).filter(|pair| pair.iter().all(is_character));
        let pairs = pairs.map(|pair| (format!("{}{}", pair[0].text, pair[1].text), pair[0].count));
        weigh(singles.chain(pairs).map(|(term, count)| (xxh3_64(term.as_bytes()), count)))
    }

    /// Runs of three and four letters, which see through typos and words that were run together.
    pub(super) fn letter_groups(&self) -> Terms {
        let mut groups = Vec::new();
        for word in &self.0 {
            let marked = format!("<{}>", word.text);
            let starts: Vec<usize> = marked.char_indices().map(|(at, _)| at).chain([marked.len()]).collect();
            // A long word has more groups, but is not that much more telling.
            let count = word.count / (starts.len() - 3) as f32;
            let bounds = starts.windows(4).chain(starts.windows(5));
            groups.extend(bounds.map(|at| (xxh3_64(&marked.as_bytes()[at[0]..at[at.len() - 1]]), count)));
        }
        weigh(groups)
    }
}

fn weigh(counts: impl IntoIterator<Item = (u64, f32)>) -> Terms {
    let mut terms = Terms::default();
    for (term, count) in counts {
        *terms.entry(term).or_default() += count;
    }
    terms.values_mut().for_each(|count| *count = count.powf(COUNT_POWER));
    terms
}

/// Splits at everything but letters and digits, and inside `camelCase` and `PDFExport`.
pub fn split(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for run in text.split(|character: char| !character.is_alphanumeric()).filter(|run| !run.is_empty()) {
        let characters: Vec<(usize, char)> = run.char_indices().collect();
        let is_lower =
            |place: usize| characters.get(place).is_some_and(|(_, character)| character.is_lowercase());
        let mut start = 0;
        for (place, pair) in characters.windows(2).enumerate() {
            let ((_, before), (at, next)) = (pair[0], pair[1]);
            let ends_acronym = before.is_uppercase() && is_lower(place + 2) && is_lower(place + 3);
            if is_unspaced(before)
                || is_unspaced(next)
                || next.is_uppercase() && (before.is_lowercase() || ends_acronym)
            {
                words.extend(run.get(start..at));
                start = at;
            }
        }
        words.extend(run.get(start..));
    }
    words
}

fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}
