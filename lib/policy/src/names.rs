//! Names as people spell them.

use compact_str::CompactString;

/// A role, scene or argument name without case, `_`, `-` or spaces.
pub fn fold_name(name: &str) -> CompactString {
    if name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()) {
        return name.into();
    }
    let mut folded = CompactString::default();
    for character in
        name.chars().filter(|character| !matches!(character, '_' | '-') && !character.is_whitespace())
    {
        if character.is_ascii() {
            folded.push(character.to_ascii_lowercase());
        } else {
            folded.extend(character.to_lowercase());
        }
    }
    folded
}

/// Whether two spellings name the same role or scene, as `QuoteCreation` and `quote_creation` do.
pub fn same_name(left: &str, right: &str) -> bool {
    fold_name(left) == fold_name(right)
}

/// The known name that `word` most likely misspells.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_WORD: usize = 256;
    let word = Some(fold_name(word)).filter(|word| word.len() <= LONGEST_WORD)?;
    let likeness = |name: &str| {
        let last_part = name.rsplit('.').next().unwrap_or(name);
        let of = |name| strsim::normalized_damerau_levenshtein(&word, &fold_name(name));
        of(name).max(0.9 * of(last_part))
    };
    let scored = known.into_iter().map(|name| (likeness(name), name));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// "did you mean …?", or else the first few names that would do.
pub(crate) fn choices<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    if let Some(name) = suggest(word, known.iter().copied()) {
        return format!("did you mean `{name}`?");
    }
    let shown = known.iter().take(SHOWN).copied().collect::<Vec<_>>().join(", ");
    match known.len() {
        0 => "there are none".into(),
        count if count > SHOWN => format!("choose from {shown} and {} more", count - SHOWN),
        _ => format!("choose from {shown}"),
    }
}

/// Whether `tool` lies in `namespace` or below it.
pub fn is_within(tool: &str, namespace: &str) -> bool {
    namespace.is_empty() || tool.strip_prefix(namespace).is_some_and(|rest| rest.starts_with('.'))
}

/// The namespaces around a tool, outermost first.
pub(crate) fn namespaces_of(tool: &str) -> impl Iterator<Item = &str> {
    tool.bytes().enumerate().filter(|(_, byte)| *byte == b'.').filter_map(|(end, _)| tool.get(..end))
}
