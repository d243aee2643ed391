//! Turns a failure into a test: a policy test for one call, or a fixture for `reach rerun`. Neither is saved twice.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use reach_policy::{Redecision, Rules};
use reach_schemas::files::replace;
use reach_schemas::text::shell_word;
use reach_schemas::{Chain, Effect, Status, Step};

use crate::format::{SHORT_ID_CHARACTERS, file_name, short_id};
use crate::request::{Reply, RequestError};
use crate::source::{TraceFile, export};

const TESTS_FILE: &str = "policy-tests.yaml";

/// Held while saving, so that the second of two quick presses sees what the first wrote.
static SAVING: Mutex<()> = Mutex::new(());

/// The case expects what the screen shows: the local policies' decision if there is one, else the recorded one.
pub(super) fn policy_test(
    mut step: Step,
    rules: Option<&Rules>,
    config_dir: &Path,
) -> Result<String, RequestError> {
    if let Some(Redecision::Decided(now)) = rules.map(|rules| rules.redecide(&step)) {
        step.decision = reach_schemas::Decision { input: step.decision.input.take(), ..*now };
    }
    let _one_at_a_time = SAVING.lock();
    let path = config_dir.join(TESTS_FILE);
    let failed = |error| RequestError::TestsFile(path.clone(), error);
    let before = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.map_err(failed)?,
    };
    if holds_case(&before, &reach_policy::add_test_case("", &step)?) {
        return Ok(format!("{} has this case already. Run it with reach policy test.", path.display()));
    }
    replace(&path, &reach_policy::add_test_case(&before, &step)?).map_err(failed)?;
    let expected = step.decision.effect.max(Effect::Allow);
    Ok(format!("Added a case that expects {expected} to {}. Run it with reach policy test.", path.display()))
}

/// Whether `file` has the only case of `single`, however it is indented.
fn holds_case(file: &str, single: &str) -> bool {
    let case: Vec<&str> = single.lines().map(str::trim).skip_while(|line| !line.starts_with('-')).collect();
    let lines: Vec<&str> = file.lines().map(str::trim).collect();
    !case.is_empty() && lines.windows(case.len()).any(|window| window == case)
}

/// Saves a run, and after it the passing run that it should be like. The file is named by the run's short id, or
/// by its whole id if another run has that name.
pub(super) fn fixture(run: Arc<Chain>, like: Option<Arc<Chain>>, dir: &Path) -> Result<Reply, RequestError> {
    let _one_at_a_time = SAVING.lock();
    let paths = [short_id(&run.trace_id, SHORT_ID_CHARACTERS), run.trace_id.clone()]
        .map(|id| dir.join(format!("{}.json", file_name(&id))));
    let holding_it = paths.iter().find_map(|path| {
        let saved = TraceFile::open(path, &Default::default()).ok()?.chains;
        (saved.first()?.trace_id == run.trace_id).then_some((path, saved))
    });
    let [short, whole] = &paths;
    let path = match holding_it {
        // It is saved again only if a run of its task has passed since.
        Some((path, saved)) if saved.len() > 1 || like.is_none() => {
            let command = rerun_command(&saved, path);
            return Ok(Reply::Prepared { what: "This run is saved already.".into(), command });
        }
        Some((path, _)) => path,
        None if short.exists() => whole,
        None => short,
    };
    let what = match (&like, run.status) {
        (Some(_), _) => "Saved this run and one that passed.",
        (None, Status::Error) => "Saved. No run of its task has passed, so this only reproduces the failure.",
        (None, _) => "Saved this run.",
    };
    let chains: Vec<_> = [run].into_iter().chain(like).collect();
    fs::create_dir_all(dir).map_err(|error| RequestError::TestsFile(dir.into(), error))?;
    export(&chains, path).map_err(RequestError::Export)?;
    Ok(Reply::Prepared { what: what.into(), command: rerun_command(&chains, path) })
}

fn rerun_command(chains: &[Arc<Chain>], path: &Path) -> String {
    let file = shell_word(&path.to_string_lossy());
    let [run, like, ..] = chains else { return format!("reach rerun --file {file} -- YOUR_AGENT") };
    let [run, like] = [run, like].map(|chain| shell_word(&chain.trace_id));
    format!("reach rerun {run} --file {file} --like {like} -- YOUR_AGENT")
}
