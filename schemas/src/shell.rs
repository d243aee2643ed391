//! Which programs a call to a shell runs. It is a guess from the command's words, and no policy may rely on it.

use crate::Json;
use crate::json::View;
use crate::text::prefix;
use crate::tool_name::{ToolName, has};

/// How much of a command is looked at.
const COMMAND_BYTES: usize = 2048;
const SHELL_TOOLS: &str = "bash cmd command exec execute powershell run sh shell terminal zsh";
/// Words that come before the program.
const WRAPPERS: &str = "! bash do else env exec if nohup npx sh sudo then time timeout xargs zsh";
/// These only prepare for another program, or arrange what it prints.
const HELPERS: &str = "cd cut done echo export fi for nl printf set sleep sort source tr true uniq wc";
const PRINTERS: &str = "cat egrep grep head journalctl jq less rg sed tail zcat";
const PROBES: &str = "[ cmp command diff du file find ls lsof pgrep ps pwd stat test tree type which";
const WITH_SUBCOMMANDS: &str =
    "apt apt-get cargo docker gh git go helm kubectl make npm pip pnpm poetry terraform uv yarn";
const PRINTING_SUBCOMMANDS: &str = "blame diff grep log logs show";
const PROBING_SUBCOMMANDS: &str = "describe get list ls ls-files ps status";

/// One program of a command line.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Program {
    /// Its name, with no folder.
    pub name: String,
    /// Such as git's `push`. Empty if the program is not known to have any.
    pub subcommand: String,
    /// Whether it edits a file, or its output goes to one.
    writes: bool,
}

impl Program {
    /// Whether it prints what a file or a log says.
    pub fn prints(&self) -> bool {
        !self.writes && (has(PRINTERS, &self.name) || has(PRINTING_SUBCOMMANDS, &self.subcommand))
    }

    /// Whether it only looks, so that failing is one of its answers.
    pub fn probes(&self) -> bool {
        self.prints()
            || (!self.writes && (has(PROBES, &self.name) || has(PROBING_SUBCOMMANDS, &self.subcommand)))
    }

    fn parse(command: &str) -> Option<Self> {
        let is_option = |word: &str| word.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        let words = command.split_whitespace().map(|word| word.trim_matches(['(', ')', '"', '\'']));
        let mut words = words.filter(|word| !is_option(word) && !word.contains('='));
        let name =
            words.by_ref().filter_map(|path| path.rsplit('/').next()).find(|name| !has(WRAPPERS, name))?;
        let is_word = |word: &&str| !word.contains(['/', '.']) && *word != "run";
        let subcommand = words.find(is_word).filter(|_| has(WITH_SUBCOMMANDS, name)).unwrap_or_default();
        let is_redirected =
            command.split('>').skip(1).any(|target| !target.is_empty() && !target.contains("/dev/null"));
        let writes = is_redirected || (name == "sed" && command.contains(" -i"));
        let is_helper = name.is_empty() || name.starts_with('#') || (has(HELPERS, name) && !writes);
        (!is_helper).then(|| Self { name: name.into(), subcommand: subcommand.into(), writes })
    }
}

/// Whether a tool's name says that it runs commands.
pub fn is_shell(tool: &str) -> bool {
    ToolName::new(tool).says(SHELL_TOOLS)
}

/// The command line of a call, if `tool` is a shell.
pub fn command_line(tool: &str, args: Option<&Json>) -> Option<String> {
    let args = View::from(args.filter(|_| is_shell(tool))?);
    let fields = args.fields();
    let joined =
        |list: View<'_>, gap| list.items().iter().map(|item| item.to_text()).collect::<Vec<_>>().join(gap);
    match fields.any(&["command", "cmd"]) {
        Some(words) if words.is_array() => Some(joined(words, " ")),
        Some(line) => line.as_str().map(Into::into),
        None => fields.get("commands").map(|lines| joined(lines, "\n")),
    }
}

/// The programs that a command line runs, without those that only help, such as `cd`.
pub fn programs(command_line: &str) -> Vec<Program> {
    let line = prefix(command_line, COMMAND_BYTES);
    // The lines after `<<` are a program's input.
    let input = line.find("<<").and_then(|start| Some(start + line.get(start..)?.find('\n')?));
    let mut quote = None;
    let ends_command = |next: char| {
        match quote {
            None if matches!(next, '"' | '\'') => quote = Some(next),
            Some(open) if open == next => quote = None,
            _ => {}
        }
        quote.is_none() && matches!(next, '&' | '|' | ';' | '\n')
    };
    prefix(line, input.unwrap_or(line.len())).split(ends_command).filter_map(Program::parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_is_its_programs_and_their_subcommands() {
        for (line, wanted) in [
            ("cd app && GIT_TRACE=1 sudo /usr/bin/git -C ./a push origin 2>&1 | tail -3", "git push, tail?"),
            ("bash -lc grep -E 'a|b; c' x 2>/dev/null", "grep?"),
            ("cat > a.py <<EOF\nls\nEOF", "cat"),
            (
                "sed -i s/a/b/ x; sed -n 1p x; npm run deploy; git status",
                "sed, sed?, npm deploy, git status?",
            ),
        ] {
            let describe = |program: &Program| {
                let words = format!("{} {}", program.name, program.subcommand);
                format!("{}{}", words.trim(), if program.probes() { "?" } else { "" })
            };
            assert_eq!(programs(line).iter().map(describe).collect::<Vec<_>>().join(", "), wanted);
        }
    }
}
