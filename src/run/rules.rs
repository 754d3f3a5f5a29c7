//! The rules that are in force: the stack's settings, with the groups and the receipt key as they are stored now.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use secrecy::ExposeSecret;
use tokio::time::Instant;

use crate::{
    clock::Clock,
    groups,
    model::{Failure, Fallible, Fault, ReceiptKey, Rules},
    ports::Cloud,
};

/// How long they are used before they are read again. Old groups are never used in place of unreadable ones.
const MAX_AGE: Duration = Duration::from_secs(30);

pub struct CurrentRules {
    /// Without groups or a receipt key.
    pub stack: Arc<Rules>,
    pub parameter: Option<String>,
    credentials: String,
    last: Mutex<Option<Stored>>,
}

#[derive(Clone)]
struct Stored {
    read: Instant,
    groups: Option<Arc<str>>,
    rules: Arc<Rules>,
}

impl CurrentRules {
    pub fn new(stack: Rules, parameter: Option<String>, credentials: String) -> Self {
        Self { stack: stack.into(), parameter, credentials, last: Mutex::default() }
    }

    /// For an event, of which there can be hundreds a minute.
    pub async fn recent(&self, cloud: &impl Cloud, clock: Clock) -> Fallible<Arc<Rules>> {
        match self.last().filter(|last| last.read.elapsed() < MAX_AGE) {
            Some(last) => Ok(last.rules),
            None => self.fresh(cloud, clock).await,
        }
    }

    pub async fn fresh(&self, cloud: &impl Cloud, clock: Clock) -> Fallible<Arc<Rules>> {
        let read = Instant::now();
        let stored_groups = async {
            let Some(parameter) = &self.parameter else { return Ok(None) };
            Ok(Some(Arc::<str>::from(clock.bound_aws(cloud.secret(parameter)).await?.expose_secret())))
        };
        let (groups, receipt_key) = futures::try_join!(stored_groups, self.receipt_key(cloud, clock))?;
        let unchanged = self.last().filter(|last| last.groups == groups && last.rules.receipt_key == receipt_key);
        let rules = match (unchanged, groups.as_ref().zip(self.parameter.as_ref())) {
            (Some(last), _) => Ok(last.rules),
            (None, Some((text, parameter))) => groups::read(text, parameter, &self.stack)
                .map(|groups| Rules { receipt_key, ..self.stack.with_groups(groups) }.into()),
            (None, None) => Ok(Rules { receipt_key, ..Rules::clone(&self.stack) }.into()),
        };
        let stored = rules.clone().ok().map(|rules| Stored { read, groups, rules });
        *self.last.lock().unwrap_or_else(PoisonError::into_inner) = stored;
        rules
    }

    /// It is made once, so a warm function goes by the one that it knows while SSM is down.
    pub async fn receipt_key(&self, cloud: &impl Cloud, clock: Clock) -> Fallible<Option<ReceiptKey>> {
        let name = &self.credentials;
        match (clock.bound_aws(cloud.secret(name)).await, self.last()) {
            (Ok(text), _) => ReceiptKey::of_credentials(text.expose_secret())
                .map_err(|problem| Fault::BadParameter.because(format!("the parameter {name} {problem}"))),
            (Err(failure), Some(last)) if failure.fault.is_transient() => Ok(last.rules.receipt_key.clone()),
            (Err(failure), _) => Err(failure),
        }
    }

    /// The rules under another document. That may be the mend for stored groups that cannot be read,
    /// so their failure is only a warning.
    pub async fn trying(
        &self,
        text: &str,
        cloud: &impl Cloud,
        clock: Clock,
    ) -> Fallible<(Arc<Rules>, Option<Failure>)> {
        let tried = self.stack.with_groups(groups::read(text, "--groups-file", &self.stack)?);
        let stored = self.fresh(cloud, clock).await.map(|stored| stored.groups.clone());
        let warning = stored.as_ref().err().cloned();
        let receipt_key = self.receipt_key(cloud, clock).await?;
        Ok((Rules { stored_groups: stored.ok(), receipt_key, ..tried }.into(), warning))
    }

    fn last(&self) -> Option<Stored> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
