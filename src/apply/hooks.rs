//! Taking the states a step on, and completing lifecycle actions.

use futures::{StreamExt, stream};

use super::{Applying, Writer};
use crate::{
    model::{Change, HookDecision, HookOutcome, Order},
    plan::{HooksOutcome, Problem},
    ports::{Cloud, Master},
};

const AT_ONCE: usize = 8;

impl<M: Master, C: Cloud> Applying<'_, M, C> {
    /// Each order fails alone. The next listing shows what came of the others.
    pub(super) async fn run_jobs(&self, orders: Vec<Order>, as_of: &str) {
        if orders.is_empty() {
            return;
        }
        let reply = self.writer.clock.bound_salt(self.master.run(&orders, as_of)).await;
        let mut outcome = self.outcome.borrow_mut();
        let mut obeyed =
            reply.map_err(|failure| outcome.problems.push(Problem::JobsFailed(failure))).unwrap_or_default();
        for Order { id, wait, .. } in orders {
            match (obeyed.remove(&id), wait.map(|wait| wait.instance_id)) {
                (Some(Ok(Some(jid))), Some(instance)) => drop(outcome.jids.insert(instance, jid)),
                (Some(Err(failure)), Some(instance)) => {
                    outcome.problems.push(Problem::JobsFailed(failure.on_instance(&instance)))
                }
                (Some(Err(failure)), None) => outcome.problems.push(Problem::Warning(failure)),
                _ => {}
            }
        }
    }
}

impl<C: Cloud> Writer<'_, C> {
    /// Leaves a hook `continued` only if Auto Scaling took that word.
    pub async fn complete(&self, hooks: Option<&mut HooksOutcome>) {
        let Some(hooks) = hooks else { return };
        let due = hooks.decisions.iter_mut().filter(|one| one.is_change());
        let complete = async |decision: &mut HookDecision| {
            let reply = self.clock.bound_aws(self.cloud.complete(decision)).await;
            let instead = match &reply {
                Ok(true) => {
                    (self.on_change)(Change::Hook(decision));
                    return None;
                }
                Ok(false) => "Auto Scaling has no action open on this hook, so it may be waiting for another".into(),
                Err(failure) => format!("CONTINUE is not confirmed: {failure}"),
            };
            (decision.outcome, decision.detail) = (HookOutcome::Waiting, format!("{}; {instead}", decision.detail));
            reply.err().map(|failure| failure.in_scope(&decision.scope()).on_instance(&decision.instance_id))
        };
        let failures = stream::iter(due).map(&complete).buffer_unordered(AT_ONCE);
        hooks.failed_writes.extend(failures.collect::<Vec<_>>().await.into_iter().flatten());
    }
}
