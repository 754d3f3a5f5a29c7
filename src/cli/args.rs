//! The commands and their options.

use std::{env, ffi::OsString, fmt::Display, path::PathBuf, str::FromStr};

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand, arg, value_parser};
use serde::Serialize;

use crate::{
    init,
    model::{Filter, Fingerprint, FleetFilter, InstanceId, Kind, MinionId, SPECS, Spec, StackName},
    output::printable,
    payload,
    settings::Given,
};

const EXAMPLES: &str = "\
Examples:
  saltgate init setup.json              prepare the stack for a master
  export SALTGATE_STACK=saltgate        run the commands below in that stack
  saltgate status                       see what needs a person
  saltgate fleet                        see which instances Salt manages
  saltgate explain i-0abc123def4567890  see why a key is stuck
  saltgate doctor                       check the set-up
  saltgate invoke failed.json           replay an event

Exit status: 0 done, 1 something failed, 2 bad usage, settings or payload.";

const SETTINGS: &str = "Each stack setting is an option too. `saltgate --help` lists them.";
const SHARED: &str = "Options of every command";

/// Keeps a Salt master's minion keys in step with an EC2 fleet
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Run in this deployed stack, with its settings and its network [env: SALTGATE_STACK]
    #[arg(long, global = true, value_name = "NAME", value_parser = expecting(StackName::from_str), help_heading = SHARED)]
    pub stack: Option<StackName>,
    /// Print the report as JSON, and nothing else, on standard output
    #[arg(long, global = true, help_heading = SHARED)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Store a master's login in AWS, and write the stack's settings for SAM or Terraform
    #[command(
        after_help = "Example:\n  saltgate init setup.json --required-tags Salt=yes\n  saltgate init --remove --dry-run"
    )]
    Init(init::Options),
    #[command(flatten)]
    Run(Run),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(saltgate completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// The commands that end in a report.
// Each becomes the Lambda function's payload, so that it means the same here and in a stack.
#[derive(Subcommand, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Run {
    /// Show how many keys are in, and what needs a person
    #[command(after_help = "Example:\n  saltgate status --stack saltgate")]
    Status,
    /// Show every key, with what a sweep would do to it
    #[command(after_help = "Example:\n  saltgate list --action hold --reason too_old,no_proof")]
    List {
        /// Only these actions: accept, revoke, hold, keep or ignore, or the labels review and "wrong key"
        #[arg(long = "action", value_name = "ACTION", value_delimiter = ',', value_parser = expecting(Filter::action))]
        actions: Vec<&'static str>,
        /// Only these reasons, such as too_old or orphan
        #[arg(long = "reason", value_name = "REASON", value_delimiter = ',', value_parser = expecting(Filter::reason))]
        reasons: Vec<&'static str>,
        /// Only the instances of these groups
        #[arg(long = "group", value_name = "GROUP", value_delimiter = ',')]
        groups: Vec<String>,
    },
    /// Show which instances Salt manages, which are silent, and which use a copy of a key
    #[command(after_help = "Example:\n  saltgate fleet --state no_key,silent --csv > fleet.csv")]
    Fleet {
        /// Only these states, such as no_key, silent, clone or managed
        #[arg(long = "state", value_name = "STATE", value_delimiter = ',', value_parser = expecting(FleetFilter::state))]
        states: Vec<&'static str>,
        /// Only the instances of these groups
        #[arg(long = "group", value_name = "GROUP", value_delimiter = ',')]
        groups: Vec<String>,
        /// Print every row as CSV
        #[arg(long, conflicts_with = "json")]
        #[serde(skip)]
        csv: bool,
        /// Exit with 1 if any row is clone, silent, held or no_key
        #[arg(long)]
        #[serde(skip)]
        check: bool,
        #[arg(skip)]
        brief: bool,
    },
    /// Show every check on one minion or instance
    #[command(after_help = "Example:\n  saltgate explain web1")]
    Explain {
        /// A minion id or an instance id
        id: String,
    },
    /// Accept one key, despite its instance's age, a missing proof or an older receipt
    #[command(after_help = "Example:\n  saltgate admit i-0abc123def4567890 --note 'rebuilt by hand'")]
    Admit {
        /// The minion id
        id: MinionId,
        /// Only if the key has this fingerprint, as `salt-call --local key.finger` prints it
        #[arg(long, value_parser = expecting(Fingerprint::from_str))]
        fingerprint: Option<Fingerprint>,
        /// Whose key it is, for a name that AWS does not know, such as EC2AMAZ-Q7R2K9D; with --replace, the restored server that takes the key over
        #[arg(long, value_name = "INSTANCE_ID", value_parser = expecting(InstanceId::from_str))]
        instance: Option<InstanceId>,
        /// Make this the instance's only key: delete its others, and wait up to 90 s for the minion to ask again
        #[arg(long, requires = "fingerprint")]
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        replace: bool,
    },
    /// Delete the named keys, if they are still orphans
    #[command(after_help = "Example:\n  saltgate prune i-0abc123def4567890 i-2ca045a7")]
    Prune {
        /// The minion ids
        #[arg(required = true)]
        ids: Vec<MinionId>,
    },
    /// Run a waiting instance's failed launch states again
    #[command(after_help = "Example:\n  saltgate retry i-0abc123def4567890")]
    Retry {
        /// A minion id or an instance id
        id: MinionId,
    },
    /// Show what a sweep would do
    #[command(after_help = "Example:\n  saltgate plan --minion-id-templates '{private_dns}'")]
    Plan,
    /// Check every key now, and accept and delete as needed
    #[command(after_help = "Example:\n  saltgate sweep --prune-orphans --max-prune 25")]
    Sweep {
        /// Take roles from any number of minions, despite MaxRoleLoss
        #[arg(long)]
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        allow_role_loss: bool,
    },
    /// Check the settings, AWS and the master, and change nothing
    #[command(after_help = "Example:\n  saltgate doctor --all")]
    Doctor {
        /// Show the checks that passed or were skipped, too
        #[arg(long)]
        #[serde(skip)]
        all: bool,
    },
    /// Handle a payload as the Lambda function would
    #[command(after_help = "Example:\n  saltgate invoke events/running.json --dry-run")]
    Invoke {
        /// An event or a command that the function takes, bare or as a queue or a failure record holds it; - is standard input
        file: PathBuf,
    },
}

/// The options that `with_shared_option` gives to several commands.
pub struct Shared {
    pub groups_file: Option<PathBuf>,
    pub note: Option<String>,
}

/// The errors of saltgate's parsers finish the sentence "expected …", so this puts that word before them.
fn expecting<T, E: Display>(parse: fn(&str) -> Result<T, E>) -> impl Fn(&str) -> Result<T, String> + Clone + use<T, E> {
    move |text| parse(text).map_err(|expected| format!("expected {expected}"))
}

/// Ends the program on a usage error, and after `--help`.
pub fn parse() -> (Cli, Shared, Given) {
    let mut interface = interface().mut_subcommands(with_hidden_settings).mut_subcommand("init", with_init_wording);
    let matches = interface.try_get_matches_from_mut(env::args_os()).unwrap_or_else(|error| {
        // A usage error quotes the argument, which may be a stranger's id. Escaped, it fails in the same way.
        let escaped = env::args_os().map(|argument| OsString::from(printable(&argument.to_string_lossy())));
        interface.try_get_matches_from_mut(escaped).err().unwrap_or(error).exit()
    });
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Command::Run(Run::Fleet { states, csv, brief, .. }) = &mut cli.command {
        // The first screen says nothing of how a key came in.
        *brief = !cli.json && !*csv && states.is_empty();
    }
    let own = matches.subcommand().map_or(&matches, |(_, own)| own);
    let groups_file = own.try_get_one("groups-file").unwrap_or_default().cloned();
    let shared = Shared { groups_file, note: own.try_get_one("note").unwrap_or_default().cloned() };
    (cli, shared, Given::gather(|spec| matches.get_one::<String>(spec.name).cloned()))
}

pub fn interface() -> clap::Command {
    Cli::command().args(SPECS.iter().map(flag)).mut_subcommands(with_shared_option)
}

fn with_shared_option(command: clap::Command) -> clap::Command {
    let file = arg!(--"groups-file" <FILE> "Go by the groups in this file, in place of the stored ones");
    let note = arg!(--note <TEXT> "Why you do this, for the log");
    match command.get_name() {
        "list" | "fleet" | "explain" | "plan" | "doctor" => command.arg(file.value_parser(value_parser!(PathBuf))),
        "admit" | "prune" | "retry" | "sweep" | "invoke" => command.arg(note.value_parser(expecting(payload::note))),
        _ => command,
    }
}

/// A command takes every setting, but its help shows only its own options and `--dry-run`.
fn with_hidden_settings(command: clap::Command) -> clap::Command {
    let dry_run = |spec: &Spec| flag(spec).help("Show what would be done, and write nothing").help_heading(SHARED);
    let hidden = |spec: &Spec| if spec.name == "DryRun" { dry_run(spec) } else { flag(spec).hide(true) };
    let example = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    command.args(SPECS.iter().map(hidden)).after_help(format!("{example}\n\n{SETTINGS}"))
}

/// To `init`, `--stack` names a stack that is still to be deployed, and there is no report.
fn with_init_wording(init: clap::Command) -> clap::Command {
    let shared = Cli::command();
    let reworded = shared.get_arguments().cloned().map(|arg| match arg.get_id().as_str() {
        "stack" => arg.help("The name for the stack [env: SALTGATE_STACK] [default: saltgate]"),
        _ => arg.hide(true),
    });
    init.args(reworded)
}

fn flag(spec: &Spec) -> Arg {
    let default = if spec.default.is_empty() { String::new() } else { format!(" [default: {}]", spec.default) };
    let help = format!("{} [env: {}]{default}", spec.help, spec.variable());
    let arg = Arg::new(spec.name).long(spec.flag()).help(help).help_heading("Settings").global(true);
    match spec.kind {
        // A switch takes its value only after `=`, so that it never swallows the next word.
        Kind::Switch => arg.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"),
        Kind::Count => arg.value_name("COUNT"),
        Kind::Duration => arg.value_name("DURATION"),
        Kind::Urls => arg.value_name("URLS"),
        Kind::Parameter => arg.value_name("NAME"),
        Kind::Choice(word) | Kind::List(word) | Kind::Ids(word) | Kind::Text(word) | Kind::Secret(word) => {
            arg.value_name(word)
        }
    }
}
