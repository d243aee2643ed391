//! What a tool's name suggests that it does. It is a guess, for where nothing better is known.

use heck::ToSnakeCase;

const READS: &str = "browse calculate check count describe fetch find geocode get getter info inspect list lookup read \
    retrieve search searcher show stat status tree view whois";
/// Elsewhere `log` may be a verb, so these read only as a subcommand of one of the programs below.
const READING_SUBCOMMANDS: &str = "blame diff history log logs ps";
const PROGRAMS: &str = "docker git hg jj kubectl svn";
/// These mostly look something up, but too often do more for a policy to rely on it.
const MAY_READ: &str = "cat details glob grep history logs ls poll query tail";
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
        self.verb().is_some_and(|verb| has(READS, verb) || has(MAY_READ, verb)) || self.only_reads()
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

fn is_verb(word: &str) -> bool {
    [READS, MAY_READ, CHANGES, DANGERS].iter().any(|verbs| has(verbs, word))
}

pub(crate) fn has(words: &str, wanted: &str) -> bool {
    words.split_whitespace().any(|word| word == wanted)
}
