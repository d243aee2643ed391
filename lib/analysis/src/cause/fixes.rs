//! Whether a later call made a failed one good.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::shell::{Program, command_line, programs};
use reach_schemas::tool_name::ToolName;
use reach_schemas::{Code, Effect, Status, Step, StepKind};
use regex::bytes::Regex;

use super::summary::error_text;
use crate::fingerprint::{Part, fingerprint, hash, mix, pattern};
use crate::steps::{has_code, last_beneath};

/// How many JSON tokens of a call's arguments are searched for what it acts on.
const SUBJECT_TOKENS: usize = 1024;
/// The programs and subcommands that hand work over, which no other command can do in their place.
const DELIVERIES: &str = "commit deploy publish push release rsync scp upload";

/// The names of arguments that say what a call acts on, as opposed to how.
static SUBJECT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(
        r#"(^"|_)(ids?|key|sku|name|email|to|url|uri|src|source|order|account)"$|(path|file|filename|(?-i:Ids?))"$"#,
    )
});
/// Errors that blame the request, so that asking about something else is the remedy.
static WRONG_REQUEST: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(concat!(
        r"not.?found|no such|not exist|n't exist|unknown|invalid|malformed|\b(400|404|422)\b",
        r"|(path|url|name|\bid) must|absolute path|(is|not) a directory",
    ))
});
/// How coding agents say that their user stopped a call.
static INTERRUPTED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(concat!(
        r"user doesn't want to (proceed|take)|(aborted|interrupted|rejected) by user|\[operation cancelled\]",
        r"|^user cancelled|command was cancelled by user|refused \(user",
    ))
});

/// For each step, whether it failed and a later success did the same job.
pub(super) fn fixed_by_later_calls(steps: &[Step]) -> Vec<bool> {
    let failing: foldhash::HashSet<&str> =
        steps.iter().filter(|step| step.status == Status::Error).map(|step| step.tool.as_str()).collect();
    let relevant = || steps.iter().filter(|step| failing.contains(step.tool.as_str()));
    // The last success of each tool, of each tool on each subject, and of each exact call.
    let mut last_success: HashMap<u64, usize> = HashMap::default();
    for step in relevant().filter(|step| step.status == Status::Success) {
        let jobs = [Some(hash(&step.tool)), subject(step), Some(exact_call(step))];
        let shell_jobs = Command::of(step).map(|command| command.does()).unwrap_or_default();
        last_success.extend(jobs.into_iter().flatten().chain(shell_jobs).map(|job| (job, step.index)));
    }
    // A success beneath a step is no retry of it.
    let last_beneath = last_beneath(steps);

    let succeeded: HashSet<&str> = relevant()
        .filter(|step| step.status == Status::Success)
        .filter_map(|step| step.id.as_deref())
        .collect();
    let substitutes = Substitutes::among(steps);
    let last_turn = steps.iter().rposition(|step| step.kind == StepKind::Model);
    let mut fixed = vec![false; steps.len()];
    let mut previous: HashMap<&str, Status> = HashMap::default();
    for step in relevant() {
        let is_amid_batch = previous.insert(&step.tool, step.status) == Some(Status::Success);
        if step.status != Status::Error {
            continue;
        }
        let later = |job| last_success.get(&job).is_some_and(|index| *index > last_beneath[step.index]);
        let may_be_corrected = !is_amid_batch && !step.parallel && blames_request(step);
        fixed[step.index] = match subject(step) {
            _ if later(exact_call(step)) => true,
            // It repeated an outcome that has been settled since.
            _ if step.replay_of.as_deref().is_some_and(|first| succeeded.contains(first)) => true,
            // Nothing else can settle whether a write happened.
            _ if has_code(step, Code::OutcomeUnknown) => false,
            _ if has_code(step, Code::ToolNotFound) => {
                let mut calls = steps.iter().skip(step.index + 1).filter(|next| next.kind == StepKind::Tool);
                calls.next().is_some_and(|next| next.status == Status::Success)
            }
            // The user stopped it, and the run went on another way.
            _ if last_turn > Some(step.index) && error_says(step, &INTERRUPTED) => true,
            _ if step.decision.effect != Effect::Deny
                && substitutes.last_for(step) > Some(last_beneath[step.index]) =>
            {
                true
            }
            Some(subject) if !may_be_corrected => later(subject),
            _ => match Command::of(step) {
                Some(command) if command.only_probes() => {
                    (step.decision.effect != Effect::Deny
                        && (step.code.is_none() || has_code(step, Code::Ok)))
                        || later(hash(&step.tool))
                }
                Some(command) => command.does().into_iter().all(later),
                None => later(hash(&step.tool)),
            },
        };
    }
    fixed
}

pub(super) fn exact_call(step: &Step) -> u64 {
    mix(hash(&step.tool), step.args.as_ref().map_or(0, |args| fingerprint(args.get(), Part::Arguments)))
}

/// The tool and what it acts on, if its arguments name that.
fn subject(step: &Step) -> Option<u64> {
    Target::of(step).map(|target| mix(hash(&step.tool), target.hash))
}

/// What a call acts on.
#[derive(Clone, Copy, Default)]
struct Target {
    hash: u64,
    /// How many arguments name it.
    fields: usize,
    is_file: bool,
}

impl Target {
    fn of(step: &Step) -> Option<Self> {
        let names = SUBJECT.as_ref().filter(|_| step.kind == StepKind::Tool)?;
        let args = step.args.as_ref()?.to_text();
        let mut rest = tokens(&args).take(SUBJECT_TOKENS);
        let mut target = Self::default();
        while let Some(token) = rest.next() {
            if token.kind == TokenKind::Key && names.is_match(token.text.as_bytes()) {
                let value = rest.find(|value| !matches!(value.kind, TokenKind::Separator | TokenKind::Open));
                // Tools differ in what they call a path.
                let is_file = ToolName::new(&token.unquoted()).says("file filename path");
                let name = if is_file { "path" } else { token.text };
                let field = mix(hash(name), value.map_or(0, |value| hash(&value.unquoted())));
                target = Self {
                    hash: target.hash.wrapping_add(field),
                    fields: target.fields + 1,
                    is_file: target.is_file || is_file,
                };
            }
        }
        (target.fields > 0).then_some(target)
    }
}

/// A call to a shell, which does many jobs under one tool's name.
struct Command(Vec<Program>);

impl Command {
    /// The job that any command does which does more than look.
    const ANY_WORK: u64 = 0;

    fn of(step: &Step) -> Option<Self> {
        Some(Self(programs(&command_line(&step.tool, step.args.as_ref())?)))
    }

    /// A probe that fails has still answered: `grep` found nothing, or the file is not there.
    fn only_probes(&self) -> bool {
        self.0.iter().all(Program::probes)
    }

    fn deliveries(&self) -> impl Iterator<Item = u64> {
        let delivers = |program: &&Program| {
            [&program.name, &program.subcommand].iter().any(|word| ToolName::new(word).says(DELIVERIES))
                || (program.subcommand == "apply" && program.name != "git")
        };
        self.0.iter().filter(delivers).map(|program| mix(hash(&program.name), hash(&program.subcommand)))
    }

    /// Its jobs. Agents try many ways to build or to test, so only deliveries are told apart.
    fn does(&self) -> Vec<u64> {
        self.deliveries().chain((!self.only_probes()).then_some(Self::ANY_WORK)).collect()
    }
}

/// For each job that any tool could do, the last call that did it and the last one by another tool than that.
struct Substitutes<'a>(HashMap<u64, (&'a Step, Option<usize>)>);

impl<'a> Substitutes<'a> {
    fn among(steps: &'a [Step]) -> Self {
        let mut last: HashMap<u64, (&Step, Option<usize>)> = HashMap::default();
        let first_failure = steps.iter().position(|step| step.status == Status::Error).unwrap_or(steps.len());
        let is_good_call = |step: &&Step| step.kind == StepKind::Tool && step.status == Status::Success;
        for step in steps[first_failure..].iter().filter(is_good_call) {
            for job in jobs(step) {
                let (latest, by_another) = last.entry(job).or_insert((step, None));
                *by_another = if latest.tool == step.tool { *by_another } else { Some(latest.index) };
                *latest = step;
            }
        }
        Self(last)
    }

    /// The last call of another tool that did what this one failed to do.
    fn last_for(&self, failed: &Step) -> Option<usize> {
        // A look-up that broke, and did not just find nothing, has not been made good by another.
        if failed.kind != StepKind::Tool
            || (ToolName::new(&failed.tool).looks_up() && !blames_request(failed))
        {
            return None;
        }
        let by_another = |job| {
            let (latest, by_another) = self.0.get(&job)?;
            if latest.tool == failed.tool { *by_another } else { Some(latest.index) }
        };
        jobs(failed).into_iter().filter_map(by_another).max()
    }
}

/// What a call sets out to do, in terms that another tool can share.
///
/// A look-up finds the first thing that its name mentions, such as a user, or finds its way among files. Any other
/// call changes its target. One id alone does not tell the job: a note on an order is no refund of it.
fn jobs(step: &Step) -> Vec<u64> {
    let (name, target) = (ToolName::new(&step.tool), Target::of(step));
    if name.looks_up() {
        let is_among_files = target.is_some_and(|target| target.is_file) || name.says("glob grep ls");
        return name.object().into_iter().chain(is_among_files.then_some("file")).map(hash).collect();
    }
    let Some(target) = target else { return Vec::new() };
    let by_target = ((target.is_file && !name.is_dangerous()) || target.fields > 2).then_some(target.hash);
    by_target.into_iter().chain(name.verb().map(|verb| mix(hash(verb), target.hash))).collect()
}

fn blames_request(step: &Step) -> bool {
    has_code(step, Code::InvalidArguments) || error_says(step, &WRONG_REQUEST)
}

/// A policy's denial is never put down to the request or the user, whatever its words.
fn error_says(step: &Step, words: &Option<Regex>) -> bool {
    step.decision.effect != Effect::Deny
        && words.as_ref().is_some_and(|words| words.is_match(error_text(step).as_bytes()))
}
