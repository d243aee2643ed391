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
    restart restore revert save send set start stop submit switch sync toggle update upload upsert write";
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
        let reads = |word: &str| has(READS, word) || has(MAY_READ, word);
        let first_verb = self.words().find(|word| reads(word) || has(CHANGES, word) || has(DANGERS, word));
        first_verb.is_some_and(reads) || self.only_reads()
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.0.split('_')
    }
}

fn has(words: &str, wanted: &str) -> bool {
    words.split_whitespace().any(|word| word == wanted)
}
