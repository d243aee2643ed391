//! What a tool's name suggests that it does. It is a guess, for where nothing better is known.

use heck::ToSnakeCase;

const READS: &str = "browse calculate check count describe fetch find geocode get getter info inspect list lookup read \
    retrieve search searcher show stat status tree view whois";
/// Elsewhere `log` may be a verb, so these read only as a subcommand of one of the programs below.
const READING_SUBCOMMANDS: &str = "blame diff history log logs ps";
const PROGRAMS: &str = "docker git hg jj kubectl svn";
/// These mostly look something up, but too often do more for a policy to rely on it.
const MAY_READ: &str = "cat details glob grep history logs ls poll query tail";
/// These are nouns as often as verbs, as in `status_update`.
const ALSO_NOUNS: &str = "count details history info list status";
const CHANGES: &str = "add append apply approve assign book cancel change checkout click close commit copy create deploy disable \
    download edit enable import insert install mark merge modify move out patch pay post publish push put refresh rename replace \
    restart restore revert save send set start stop store submit switch sync toggle update upload upsert write";
const DANGERS: &str = "bash clear command delete destroy drop erase eval evaluate exec execute kill purge remove reset rm run \
    shell terminate truncate wipe";

/// A tool's name as words, however it is spelt.
#[derive(Debug, Clone)]
pub struct ToolName(String);

impl ToolName {
    /// Splits a name.
    pub fn new(name: &str) -> Self {
        Self(name.to_snake_case())
    }

    /// Whether it has one of these words, which have spaces between them.
    pub fn says(&self, words: &str) -> bool {
        self.words().any(|word| has(words, word))
    }

    /// Whether it says that it deletes, or runs whatever it is given.
    pub fn is_dangerous(&self) -> bool {
        self.says(DANGERS)
    }

    /// Whether it says that it reads, and nothing in it says otherwise.
    pub fn only_reads(&self) -> bool {
        let mut pairs = self.words().zip(self.words().skip(1));
        let says_it_reads = self.says(READS)
            || pairs
                .any(|(program, subcommand)| has(PROGRAMS, program) && has(READING_SUBCOMMANDS, subcommand));
        says_it_reads && !self.says(CHANGES) && !self.is_dangerous()
    }

    /// Whether it more likely looks something up than not: its first verb reads, as in `get_commit`.
    pub fn looks_up(&self) -> bool {
        (self.verb().is_some_and(is_reading_verb) || self.only_reads()) && !self.goes_on_to_change()
    }

    /// As do `search_and_replace`, `calculate_and_charge`, `check_in` and `status_update`.
    fn goes_on_to_change(&self) -> bool {
        let is_changing_verb = |word: &str| has(CHANGES, word) || has(DANGERS, word);
        match Vec::from_iter(self.words().skip_while(|word| !is_verb(word)))[..] {
            ["check", "in" | "out"] | ["check", "in" | "out", "guest" | "passenger" | "user", ..] => true,
            [_, "and" | "or" | "then", next, ..] if !is_reading_verb(next) => true,
            [first, .., last] if has(ALSO_NOUNS, first) && is_changing_verb(last) => true,
            ref words => {
                words.windows(2).any(|pair| has("and or then", pair[0]) && is_changing_verb(pair[1]))
            }
        }
    }

    /// Whether it has no words but these.
    pub fn says_only(&self, lists: &[&str]) -> bool {
        self.words().all(|word| lists.iter().any(|words| has(words, word)))
    }

    /// The first of its words that is a verb that we know.
    pub fn verb(&self) -> Option<&str> {
        self.words().find(|word| is_verb(word))
    }

    /// What it acts on, in the singular: the word after its verb, or else the one before.
    pub fn object(&self) -> Option<&str> {
        let after = self.words().skip_while(|word| !is_verb(word)).nth(1).filter(|word| *word != "by");
        let noun = after.or_else(|| self.words().take_while(|word| !is_verb(word)).last())?;
        Some(noun.strip_suffix('s').unwrap_or(noun))
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.0.split('_')
    }
}

fn is_reading_verb(word: &str) -> bool {
    has(READS, word) || has(MAY_READ, word)
}

fn is_verb(word: &str) -> bool {
    [READS, MAY_READ, CHANGES, DANGERS].iter().any(|verbs| has(verbs, word))
}

pub(crate) fn has(words: &str, wanted: &str) -> bool {
    // The first test is vectorised, and nearly always says no.
    words.contains(wanted)
        && words
            .as_bytes()
            .split(u8::is_ascii_whitespace)
            .any(|word| !word.is_empty() && word == wanted.as_bytes())
}
