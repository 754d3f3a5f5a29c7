//! Auto Scaling's instances and lifecycle hooks.

use super::{Aws, accounts::Clients, error::call, pages::all_pages};
use crate::{
    model::{Fallible, Fault, Hook, HookDecision, InstanceId, Member, Scope, Transition},
    ports::AutoScaling,
};

/// The most ids in one call, and the most instances in one page.
const BATCH: usize = 50;

impl AutoScaling for Aws {
    async fn members(&self, scope: &Scope, ids: Option<&[InstanceId]>) -> Fallible<Vec<Member>> {
        self.with_clients(scope, async |clients| {
            let Some(ids) = ids else { return describe(clients, None).await };
            let mut members = Vec::new();
            for ids in ids.chunks(BATCH) {
                members.extend(describe(clients, Some(ids.iter().map(ToString::to_string).collect())).await?);
            }
            Ok(members)
        })
        .await
    }

    async fn hooks(&self, scope: &Scope, group: &str) -> Fallible<Vec<Hook>> {
        self.with_clients(scope, async |clients| {
            let request = clients.autoscaling().describe_lifecycle_hooks().auto_scaling_group_name(group);
            clients.asking_groups.wait().await;
            let hooks = call("autoscaling:DescribeLifecycleHooks", request.send()).await?.lifecycle_hooks;
            let hooks = hooks.into_iter().flatten().filter_map(|hook| {
                let transition = match hook.lifecycle_transition()? {
                    "autoscaling:EC2_INSTANCE_LAUNCHING" => Transition::Launch,
                    "autoscaling:EC2_INSTANCE_TERMINATING" => Transition::Terminate,
                    _ => return None,
                };
                Some(Hook { name: hook.lifecycle_hook_name?, transition })
            });
            Ok(hooks.collect())
        })
        .await
    }

    async fn complete(&self, hook: &HookDecision) -> Fallible<bool> {
        self.with_clients(&hook.scope(), async |clients| {
            let request = (clients.autoscaling().complete_lifecycle_action())
                .set_auto_scaling_group_name(hook.auto_scaling_group.clone())
                .set_lifecycle_hook_name(hook.hook.clone())
                .instance_id(hook.instance_id.as_str())
                .lifecycle_action_result("CONTINUE");
            clients.completing.wait().await;
            match call("autoscaling:CompleteLifecycleAction", request.send()).await {
                Ok(_) => Ok(true),
                // AWS has no code of its own for this.
                Err(error) if error.says("No active Lifecycle Action") => Ok(false),
                Err(error) => Err(error.into()),
            }
        })
        .await
    }
}

async fn describe(clients: &Clients, ids: Option<Vec<String>>) -> Fallible<Vec<Member>> {
    let request =
        clients.autoscaling().describe_auto_scaling_instances().set_instance_ids(ids).max_records(BATCH as i32);
    all_pages("autoscaling:DescribeAutoScalingInstances", async |action, token| {
        clients.asking_groups.wait().await;
        let page = call(action, request.clone().set_next_token(token).send()).await?;
        let members = page.auto_scaling_instances.into_iter().flatten().map(|one| {
            let id = one.instance_id?.parse().ok()?;
            Some(Member { id, group: one.auto_scaling_group_name?, state: one.lifecycle_state? })
        });
        let unreadable = || Fault::AwsFailed.because("Auto Scaling listed an instance without an id, group or state");
        Ok((members.collect::<Option<_>>().ok_or_else(unreadable)?, page.next_token))
    })
    .await
}
