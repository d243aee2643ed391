//! Every command line that is shown is one that `reach` takes.

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use pulldown_cmark::Event;

use super::{Findings, Page};
use crate::Cli;

/// The words of each `reach` command in a script, those inside `$(...)` included.
fn commands_in(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ");
    let substitutions = script.split("$(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    let lines = script.lines().chain(substitutions).filter_map(shlex::split);
    let is_operator = |word: &String| {
        ["|", "&", "&&", "||", ";"].contains(&word.as_str())
            || word.starts_with(['<', '>'])
            || word.starts_with("2>")
    };
    let commands = lines.flat_map(|words| {
        let without_variables =
            |command: &[String]| command.iter().skip_while(|word| word.contains('=')).cloned().collect();
        words.split(is_operator).map(without_variables).collect::<Vec<Vec<String>>>()
    });
    commands.filter(|words| words.first().is_some_and(|program| program == "reach")).collect()
}

fn parse(words: &[String], is_fault: fn(ErrorKind) -> bool) -> Result<(), String> {
    match Cli::try_parse_from(words) {
        Err(error) if is_fault(error.kind()) => {
            let cause = error.to_string().split("\n\n").next().unwrap_or_default().to_owned();
            Err(format!("`{}`: {cause}", words.join(" ")))
        }
        _ => Ok(()),
    }
}

fn parse_whole(words: &[String]) -> Result<(), String> {
    parse(words, |kind| !matches!(kind, ErrorKind::DisplayHelp | ErrorKind::DisplayVersion))
}

/// Prose shortens a command, and has `NAME`, `[--flag]` and `a|b` in it. Its commands and flags must still exist.
fn parse_mention(words: &[String]) -> Result<(), String> {
    let is_literal = |word: &&String| !word.contains(['[', '|', '…']) && !word.contains("...");
    let literal: Vec<String> = words.iter().take_while(is_literal).cloned().collect();
    parse(&literal, |kind| matches!(kind, ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand))
}

#[test]
fn commands_are_found_wherever_a_shell_would_run_them() {
    let script =
        "A=1 reach a \\\n  'b c' > out # reach no\nmv \"$(reach d)\" x && reach e | jq\necho reach f";
    assert_eq!(commands_in(script), [&["reach", "a", "b c"][..], &["reach", "e"], &["reach", "d"]]);
    assert!(commands_in("reach check --rol x").iter().all(|words| parse_mention(words).is_err()));
    assert!(commands_in("reach check").iter().all(|words| parse_whole(words).is_err()));
}

#[test]
fn the_commands_in_the_pages_parse() {
    let mut findings = Findings::default();
    for page in Page::all() {
        for (script, offset) in page.blocks("sh") {
            commands_in(&script)
                .iter()
                .for_each(|words| findings.note(&page.place(offset), parse_whole(words)));
        }
        for (event, offset) in page.events() {
            let Event::Code(code) = event else { continue };
            commands_in(&code)
                .iter()
                .for_each(|words| findings.note(&page.place(offset), parse_mention(words)));
        }
    }
    findings.expect_none_among(100);
}

#[test]
fn every_help_has_an_example_of_its_command() {
    let mut findings = Findings::default();
    let mut unvisited = vec![(vec!["reach".to_owned()], Cli::command())];
    while let Some((path, command)) = unvisited.pop() {
        let place = format!("{} --help", path.join(" "));
        let examples = commands_in(&command.get_after_help().map(ToString::to_string).unwrap_or_default());
        let has_own = examples.iter().any(|words| words.starts_with(&path));
        findings.note(&place, has_own.then_some(()).ok_or("it has no example".into()));
        examples.iter().for_each(|words| findings.note(&place, parse_whole(words)));
        let below = command.get_subcommands().filter(|below| !below.is_hide_set());
        unvisited
            .extend(below.map(|below| ([&path[..], &[below.get_name().into()]].concat(), below.clone())));
    }
    findings.expect_none_among(80);
}
