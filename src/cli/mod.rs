//! saltgate as a command line.

mod args;
mod remote;

use std::{
    env,
    fs::File,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use self::{
    args::{Cli, Command, Run, Shared},
    remote::Answer,
};
use crate::{
    app::App,
    clock::Clock,
    groups, init,
    model::{Failure, Fallible, Fault, Overrides, Report, Request, StackName, quoted},
    output::{csv, log, people},
    payload,
    settings::{Given, STACK, Settings},
};

pub async fn run() -> ExitCode {
    let (Cli { command, stack, json }, shared, given) = args::parse();
    let named = stack.clone();
    let stack = stack.map_or_else(stack_from_environment, |stack| Ok(Some(stack)));
    let is_check = matches!(command, Command::Run(Run::Fleet { check: true, .. }));
    let (report, printed) = match command {
        Command::Run(command) => {
            let (answer, requests) = ask(&command, shared, stack, &given).await;
            let printed = print(&answer, &requests, &command, json);
            for note in notes(&answer.report, &requests, named.filter(|_| !json), &given).iter().flatten() {
                let _ = writeln!(io::stderr(), "note: {note}");
            }
            (answer.report, printed)
        }
        Command::Init(options) => {
            let done = match stack {
                _ if json => Err(Fault::BadSettings.because("init has no report; leave out --json")),
                Ok(stack) => init::run(&options, stack, &given).await,
                Err(failure) => Err(failure),
            };
            let report = done.map_or_else(Report::failed, |()| Report::default());
            people::print_failures(&report);
            (report, Ok(()))
        }
        Command::Completions { shell } => {
            // Into memory first, since the generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut args::interface(), "saltgate", &mut script);
            return io::stdout().write_all(&script).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
        }
    };
    let is_usage = |failure: &Failure| matches!(failure.fault, Fault::BadPayload | Fault::BadSettings);
    match printed {
        _ if report.errors.iter().any(is_usage) => ExitCode::from(2),
        _ if !report.errors.is_empty() => ExitCode::FAILURE,
        _ if is_check && report.fleet_counts.iter().flatten().any(|(state, _)| state.fails_check()) => {
            ExitCode::FAILURE
        }
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            tracing::error!("the work is done, but the report could not be written: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Runs a command, here or in a stack.
async fn ask(
    command: &Run,
    shared: Shared,
    stack: Fallible<Option<StackName>>,
    given: &Given,
) -> (Answer, Vec<Request>) {
    let payload = payload_of(command);
    let requests = payload.as_ref().map(|(_, requests)| requests.clone()).unwrap_or_default();
    let progress = log::start_plain("Asking AWS and the master");
    let answer = async {
        let (groups, note) = (shared.groups_file.as_deref().map(groups::load).transpose()?, shared.note.as_deref());
        match stack? {
            Some(stack) => remote::run(&stack, payload?, groups, given, note).await,
            None => {
                let (settings, (_, requests)) = (Settings::new(given)?, payload?);
                let (app, clock) = (App::new(settings).await?, Clock::starting_at(Timestamp::now()));
                let overrides = Overrides { dry_run: false, groups };
                let report = app.run(&requests, &overrides, &|change| log::change(change, note), clock).await;
                Ok(Answer { report, json: None })
            }
        }
    };
    let answer = answer.await.unwrap_or_else(|failure| Answer { report: Report::failed(failure), json: None });
    progress.finish_and_clear();
    (answer, requests)
}

/// It is written as it is made, since the report of a flood takes tens of megabytes as text.
fn print_json(report: &impl serde::Serialize) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, report)?;
    writeln!(out)?;
    out.flush()
}

/// What matters most comes last: `doctor`'s summary, and any other command's errors.
fn print(Answer { report, json: theirs }: &Answer, requests: &[Request], command: &Run, json: bool) -> io::Result<()> {
    let is_doctor = matches!(command, Run::Doctor { .. });
    if is_doctor {
        people::print_failures(report);
    }
    let printed = match theirs {
        _ if !json && matches!(command, Run::Fleet { csv: true, .. }) => {
            if let Some(omitted) = people::omitted(report) {
                let _ = writeln!(io::stderr(), "warning: {omitted}");
            }
            report.fleet.as_ref().map_or(Ok(()), |rows| csv::write(rows, io::stdout()))
        }
        _ if !json => people::print(report, requests, matches!(command, Run::Doctor { all: true, .. })),
        Some(theirs) => print_json(theirs),
        None => print_json(report),
    };
    if !is_doctor {
        people::print_failures(report);
    }
    printed
}

/// Notes that depend on how the command was given, which the report does not know.
fn notes(report: &Report, requests: &[Request], named: Option<StackName>, given: &Given) -> [Option<String>; 2] {
    let wants_to_write = !requests.iter().all(Request::only_reads) && given.is_dry_run() != Ok(true);
    let paused = (report.dry_run && wants_to_write).then(|| "the stack is paused; deploy it with DryRun=false".into());
    let has_commands = report.decisions.iter().any(|one| one.fix.is_some())
        || report.hooks.iter().any(|one| one.fix.is_some())
        || report.fleet.iter().flatten().any(|row| row.fix.is_some());
    let stack = named.filter(|stack| has_commands && stack_from_environment().ok().flatten().as_ref() != Some(stack));
    let stack = stack.map(|stack| format!("to paste these commands as they are, first run: export {STACK}={stack}"));
    [paused, stack]
}

fn payload_of(command: &Run) -> Fallible<(Value, Vec<Request>)> {
    let Run::Invoke { file: path } = command else {
        let value = json!(command);
        return payload::from_value(&value).map(|requests| (value, requests));
    };
    let (name, payload) = if path == Path::new("-") {
        ("standard input".into(), payload::read(io::stdin()))
    } else {
        let file = File::open(path).map_err(|error| Fault::BadPayload.because(format!("cannot be opened: {error}")));
        (path.display().to_string(), file.and_then(payload::read))
    };
    payload.map_err(|failure| Failure { message: format!("{name}: {failure}"), ..failure })
}

/// Empty means unset, as for a setting.
fn stack_from_environment() -> Fallible<Option<StackName>> {
    let text = env::var_os(STACK).unwrap_or_default();
    let text = text.to_string_lossy();
    let stack = (!text.trim().is_empty()).then(|| text.parse()).transpose();
    stack.map_err(|expected| Fault::BadSettings.because(format!("{STACK} is {}; expected {expected}", quoted(&text))))
}
