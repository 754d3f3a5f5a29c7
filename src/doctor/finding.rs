//! A check, with the failure that it adds to the report.

use crate::model::{Check, CheckOutcome, Failure, Fault, Report, Scope};

#[derive(Debug)]
pub struct Finding {
    pub check: Check,
    failure: Option<Failure>,
}

impl Finding {
    pub fn pass(name: &'static str, detail: impl Into<String>) -> Self {
        Self { check: Check::new(name, CheckOutcome::Pass, detail), failure: None }
    }

    /// For a line that checks nothing.
    pub fn info(name: &'static str, detail: impl Into<String>) -> Self {
        Self { check: Check::new(name, CheckOutcome::Info, detail), failure: None }
    }

    pub fn skip(name: &'static str, why: impl Into<String>) -> Self {
        Self { check: Check::new(name, CheckOutcome::Skip, why), failure: None }
    }

    pub fn warn(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { check: Check::new(name, CheckOutcome::Warn, detail).with_fix(fix), failure: None }
    }

    /// Only for what would stop a pass.
    pub fn fail(name: &'static str, failure: Failure) -> Self {
        let check = Check::new(name, CheckOutcome::Fail, &failure.message).with_fix(usual_fix(failure.fault));
        Self { check, failure: Some(failure) }
    }

    /// The same, where `doctor` itself knows the cause and the fix.
    pub fn fail_with(name: &'static str, fault: Fault, detail: &str, fix: &str) -> Self {
        let check = Check::new(name, CheckOutcome::Fail, detail).with_fix(fix);
        Self { check, failure: Some(fault.because(format!("{detail}; {fix}"))) }
    }

    /// A failure that a pass would get by without.
    pub fn tolerate(name: &'static str, failure: &Failure, effect: &str) -> Self {
        Self::warn(name, format!("{effect}: {failure}"), usual_fix(failure.fault))
    }

    pub fn on_master(mut self, master: &str) -> Self {
        self.check.master = Some(master.into());
        self.failure = self.failure.map(|failure| Failure { master: Some(master.into()), ..failure });
        self
    }

    pub fn about(mut self, subject: &str) -> Self {
        self.check.subject = Some(subject.into());
        self
    }

    pub fn in_scope(mut self, scope: &Scope) -> Self {
        self.check.subject = Some(scope.to_string());
        self.failure = self.failure.map(|failure| failure.in_scope(scope));
        self
    }
}

/// The checks that an earlier failure rules out.
pub fn skipped(names: &[&'static str], needed: &str) -> Vec<Finding> {
    names.iter().map(|name| Finding::skip(name, format!("needs {needed}"))).collect()
}

pub fn report(findings: Vec<Finding>) -> Report {
    let (checks, failures): (Vec<_>, Vec<_>) = findings.into_iter().map(|one| (one.check, one.failure)).unzip();
    let errors = failures.into_iter().flatten().collect();
    Report { dry_run: true, checks: Some(checks), errors, ..Report::default() }
}

/// Where to act. The failure's own message, which is the check's detail, has the particulars.
fn usual_fix(fault: Fault) -> &'static str {
    match fault {
        Fault::BadParameter => "correct the parameter, or the setting that names it",
        Fault::SaltUnreachable => "check that salt-api runs, and that its address can be reached from here",
        Fault::SaltTls => "check salt-api's certificate against CaParameter and the address in SaltApiUrls",
        Fault::SaltLogin => "check the login in CredentialsParameter against the master's users_file or external_auth",
        Fault::SaltForbidden | Fault::SaltMisconfigured => {
            "correct the master's set-up, and restart salt-master and salt-api"
        }
        Fault::SaltFailed => "see the logs of salt-api and the master",
        Fault::AwsDenied => "check the AWS login that saltgate runs with, and its rights",
        Fault::AwsFailed => "try again, and if it lasts, look for the call in CloudTrail",
        _ => "correct what the detail names, and run doctor again",
    }
}
