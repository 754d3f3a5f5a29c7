//! saltgate as a Lambda function.

use std::{
    process::ExitCode,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::Value;

use crate::{
    app::App,
    clock::Clock,
    model::{Fallible, Overrides, Report, some_of},
    output::{self, log, metrics},
    payload::{self, Envelope},
    settings::{Given, STACK_NAME, Settings},
};

/// The time kept back from Lambda's deadline, to say what happened.
const TIME_TO_REPORT: Duration = Duration::from_secs(2);
/// Lambda refuses a reply over 6 MB.
const REPLY_LIMIT: usize = 5_900_000;

pub async fn serve() -> ExitCode {
    log::start_json();
    // Bad settings fail each invocation by name. A failed start would show only as a crash.
    let app = async { App::new(Settings::new(&Given::gather(|_| None))?).await }.await;
    match lambda_runtime::run(service_fn(|event| handle(&app, event))).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("Lambda's runtime API failed: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn handle(app: &Fallible<App>, event: LambdaEvent<Value>) -> Result<Report, Diagnostic> {
    let time_left = event.context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
    let clock = Clock::starting_at(Timestamp::now()).ending_in(time_left.saturating_sub(TIME_TO_REPORT));
    // `--stack` wants the report also after a failure. Everyone else needs the invocation to fail.
    let wants_report = Envelope::is(&event.payload);
    let mut report = run(app, event.payload, clock).await.unwrap_or_else(Report::failed);
    if let Some(first) = report.errors.first() {
        log::failed(report.clone());
        if !wants_report {
            return Err(Diagnostic { error_type: first.fault.to_string(), error_message: some_of(&report.errors) });
        }
    }
    output::shorten(&mut report, REPLY_LIMIT);
    Ok(report)
}

async fn run(app: &Fallible<App>, payload: Value, clock: Clock) -> Fallible<Report> {
    let (payload, overrides, operator) = match Envelope::is(&payload) {
        true => Envelope::open(&payload).map(|(inner, overrides, operator)| (inner, overrides, Some(operator)))?,
        false => (payload, Overrides::default(), None),
    };
    let (requests, operator) = (payload::from_value(&payload), operator.as_ref());
    let report = match (app, &requests) {
        (Ok(app), Ok(requests)) => app.run(requests, &overrides, &|one| log::audit(one, operator, false), clock).await,
        (Err(failure), _) | (_, Err(failure)) => Report::failed(failure.clone()),
    };
    log::findings(&report, operator);
    // An operator's dry run must neither set off an alarm nor clear one.
    if !overrides.dry_run {
        let stack = std::env::var(STACK_NAME).ok().filter(|name| !name.is_empty());
        metrics::emit(&report, &requests.unwrap_or_default(), stack.as_deref());
    }
    Ok(report)
}
