//! An error's words without what differs from one run to the next, so that like failures can be counted together.

use reach_schemas::Step;

use crate::origins::{find_in, values};

const BLANK: &str = "…";
/// A shorter argument may be a word of the message by chance.
const MIN_ARGUMENT_BYTES: usize = 3;
const MAX_ARGUMENTS: usize = 64;

/// `message` with its numbers, ids, addresses and paths, and the values that `step` was given, left blank.
pub(super) fn without_particulars(message: &str, step: &Step) -> String {
    let mut message = message.to_owned();
    let arguments = step.args.as_ref().map(values).unwrap_or_default();
    let fits = |value: &String, message: &str| (MIN_ARGUMENT_BYTES..message.len()).contains(&value.len());
    for (_, value) in arguments.iter().take(MAX_ARGUMENTS) {
        let found = if fits(value, &message) { find_in(&message, value) } else { Vec::new() };
        found.into_iter().rev().for_each(|range| message.replace_range(range, BLANK));
    }
    let mut words: Vec<String> = message.split_whitespace().map(blanked).collect();
    words.dedup_by(|word, previous| word.contains(BLANK) && previous.trim_end_matches(',') == BLANK);
    words.join(" ")
}

fn blanked(word: &str) -> String {
    let is_punctuation = |letter: char| "\"'`()[]{}<>,.;:!?".contains(letter);
    let core = word.trim_matches(is_punctuation);
    let is_particular =
        core.contains(BLANK) || core.contains(|letter: char| letter.is_numeric() || "@/\\".contains(letter));
    if is_particular { word.replacen(core, BLANK, 1) } else { word.into() }
}
