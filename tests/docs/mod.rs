//! The documentation, held against the product.
//!
//! This is a module of the `reach` binary's own tests, so it has the real parser and loaders, and runs nothing.

#![allow(clippy::panic, clippy::unwrap_used)]

mod commands;
mod links;
mod yaml;

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Page {
    path: PathBuf,
    text: String,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        Self { text: fs::read_to_string(&path).unwrap(), path }
    }

    /// The pages at the root, in `docs` and of the examples.
    fn all() -> Vec<Self> {
        let entries =
            |folder: &Path| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
        let root = Path::new(ROOT);
        let folders = [root.into(), root.join("docs")].into_iter().chain(entries(&root.join("examples")));
        let files = folders.flat_map(|folder| entries(&folder).collect::<Vec<_>>());
        files
            .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
            .map(Self::read)
            .collect()
    }

    /// Each piece of Markdown, with its offset.
    fn events(&self) -> impl Iterator<Item = (Event<'_>, usize)> {
        let parser = Parser::new_ext(&self.text, Options::ENABLE_TABLES);
        parser.into_offset_iter().map(|(event, range)| (event, range.start))
    }

    /// The fenced blocks in one language, each with its offset.
    fn blocks(&self, language: &str) -> Vec<(String, usize)> {
        let (mut blocks, mut open) = (Vec::new(), None);
        for (event, offset) in self.events() {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) if &*name == language => {
                    open = Some((String::new(), offset));
                }
                Event::Text(text) => open.iter_mut().for_each(|(block, _)| block.push_str(&text)),
                Event::End(TagEnd::CodeBlock) => blocks.extend(open.take()),
                _ => {}
            }
        }
        blocks
    }

    /// As in `docs/tools.md:12`.
    fn place(&self, offset: usize) -> String {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        format!("{}:{line}", self.path.strip_prefix(ROOT).unwrap().display())
    }
}

/// What was tried, each with its place. Every fault is reported at once.
#[derive(Default)]
struct Findings {
    tried: usize,
    faults: Vec<String>,
}

impl Findings {
    fn note(&mut self, place: &str, verdict: Result<(), String>) {
        self.tried += 1;
        self.faults.extend(verdict.err().map(|fault| format!("{place}: {fault}")));
    }

    /// The floor shows that the search for things to try still finds them.
    #[track_caller]
    fn expect_none_among(self, at_least: usize) {
        assert!(self.faults.is_empty(), "\n{}\n", self.faults.join("\n"));
        assert!(self.tried >= at_least, "only {} were found", self.tried);
    }
}
