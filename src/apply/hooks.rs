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
    /// The next listing shows what came of it, and only that is reported.
    pub(super) async fn run_jobs(&self, orders: Vec<Order>, as_of: &str) {
        if !orders.is_empty()
            && let Err(failure) = self.writer.clock.bound_salt(self.master.run(&orders, as_of)).await
        {
            self.outcome.borrow_mut().problems.push(Problem::JobsFailed(failure));
        }
    }
}

impl<C: Cloud> Writer<'_, C> {
    /// Leaves a hook `continued` only if Auto Scaling took that word.
    pub async fn complete(&self, hooks: Option<&mut HooksOutcome>) {
        let Some(hooks) = hooks else { return };
        let due = hooks.decisions.iter_mut().filter(|decision| decision.outcome == HookOutcome::Continued);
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
