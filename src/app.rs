//! Wiring the settings to the real master and the real cloud.

use crate::{
    aws::{Aws, Parameters},
    clock::Clock,
    doctor,
    model::{Fallible, OnChange, Overrides, Report, Request, Secrets},
    run::{CurrentRules, Reconciler},
    salt::SaltApi,
    settings::{self, Settings},
};

/// Built once, so that a warm function keeps its logins and connections.
pub struct App {
    reconciler: Reconciler<SaltApi<Parameters>, Aws>,
    secrets: Secrets,
    described: Vec<(&'static str, String)>,
}

impl App {
    /// Makes no call.
    pub async fn new(settings: Settings) -> Fallible<Self> {
        let cloud = Aws::from_environment(settings.rules.watch.clone(), settings.preseed_path).await?;
        let master =
            |url| SaltApi::new(url, settings.secrets.clone(), cloud.parameters(), settings.rules.salt_extension);
        let masters = settings.masters.into_iter().map(master).collect();
        let rules = CurrentRules::new(settings.rules, settings.groups_parameter, settings.secrets.credentials.clone());
        let reconciler = Reconciler::new(masters, cloud, rules);
        Ok(Self { reconciler, secrets: settings.secrets, described: settings.described })
    }

    pub async fn run(
        &self,
        requests: &[Request],
        overrides: &Overrides,
        on_change: OnChange<'_>,
        clock: Clock,
    ) -> Report {
        // Boxed, since each caller would otherwise copy these large futures through its own stack frame.
        let mut report = match requests {
            [Request::Doctor] => {
                Box::pin(doctor::examine(&self.reconciler, &self.secrets, &self.described, overrides, clock)).await
            }
            _ => Box::pin(self.reconciler.run(requests, overrides, on_change, clock)).await,
        };
        report.warnings.extend(settings::stray_variables(settings::variable_names()));
        report
    }
}
