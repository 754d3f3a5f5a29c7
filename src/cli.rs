//! saltgate as a command line.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Arg, ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{
    app::App,
    model::*,
    output::{log, table},
    payload,
    settings::{Given, SPECS, Settings, Spec},
};

const EXAMPLES: &str = "\
Examples:
  export SALTGATE_SALT_API_URLS=https://salt.example.com:8000
  saltgate invoke events/running.json --dry-run

Exit status: 0 done, 1 something failed, 2 bad usage, settings or payload.";

/// Keeps a Salt master's minion keys in step with an EC2 fleet
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the report as JSON, and nothing else, on standard output
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Handle a payload as the Lambda function would
    Invoke {
        /// An EC2 state-change event, bare or as a queue or a failure record holds it; - is standard input
        file: PathBuf,
    },
}

pub async fn run() -> ExitCode {
    let matches = Cli::command().args(SPECS.iter().map(flag)).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    log::start_plain();
    let report = execute(cli.command, &matches).await.unwrap_or_else(Report::failed);
    let printed = if cli.json { print_json(&report) } else { table::print(&report) };
    table::complain(&report);
    let is_usage = |failure: &Failure| matches!(failure.fault, Fault::BadPayload | Fault::BadSettings);
    match printed {
        _ if report.errors.iter().any(is_usage) => ExitCode::from(2),
        _ if !report.errors.is_empty() => ExitCode::FAILURE,
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            tracing::error!("the work is done, but the report could not be written: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

async fn execute(command: Command, matches: &ArgMatches) -> Fallible<Report> {
    let settings = Settings::new(&Given::gather(|spec| matches.get_one::<String>(spec.name).cloned()))?;
    let requests = match command {
        Command::Invoke { file } => read_payload(&file)?,
    };
    Ok(App::new(settings, log::change).await?.run(&requests).await)
}

fn flag(spec: &Spec) -> Arg {
    let default = if spec.default.is_empty() { String::new() } else { format!(" [default: {}]", spec.default) };
    let help = format!("{} [env: {}]{default}", spec.help, spec.variable());
    let arg = Arg::new(spec.name).long(spec.flag()).value_name(spec.value).help(help).help_heading("Settings");
    // A switch takes its value only after `=`, so that it never swallows the next word.
    if spec.is_switch() { arg.num_args(0..=1).require_equals(true).default_missing_value("true") } else { arg }
        .global(true)
}

fn read_payload(path: &Path) -> Fallible<Vec<Request>> {
    let (name, requests) = if path == Path::new("-") {
        ("standard input".into(), payload::read(io::stdin()))
    } else {
        let file = File::open(path).map_err(|error| Fault::BadPayload.because(format!("cannot be opened: {error}")));
        (path.display().to_string(), file.and_then(payload::read))
    };
    requests.map_err(|failure| Failure { message: format!("{name}: {failure}"), ..failure })
}

fn print_json(report: &Report) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, report)?;
    writeln!(out)?;
    out.flush()
}
