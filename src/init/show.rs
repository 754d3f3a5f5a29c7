//! `init`'s plan, as it is shown before the question.

use std::path::Path;

use super::{
    config::Config,
    network,
    plan::{Change, Plan, Stored},
    tfvars::TFVARS,
};
use crate::{
    aws::MasterNetwork,
    output::{people::paragraph, printable},
};

pub fn plan(plan @ Plan { wanted, found, .. }: &Plan) -> String {
    let (stack, region, identity, mut steps) = (&wanted.stack, &found.region, &found.identity, Vec::new());
    if let Some(MasterNetwork { vpc, security_group: theirs, instance: master, .. }) = &found.network {
        let (name, port) = (wanted.resource_name(), wanted.port());
        steps.push(match &found.security_group {
            Some(id) => format!("Use the security group {name} ({id}) for the functions."),
            None => format!("Create the security group {name} in {vpc}, for the functions."),
        });
        steps.push(format!("Let that group reach port {port} in {theirs}, the security group of the master {master}."));
    }
    steps.push(match &found.kms_key {
        Some(arn) => format!("Use the KMS key {arn}."),
        None => format!("Create the KMS key {}.", wanted.kms_key()),
    });
    steps.push(match plan.login.change {
        Change::Add => format!(
            "Add a secret that signs receipts to the login in the parameter {}, under that key.",
            plan.login.name
        ),
        _ => parameter(&plan.login, "login", ", under that key"),
    });
    steps.push(parameter(&plan.certificate, "certificate", ""));
    let file = &plan.user_data.name;
    steps.push(match plan.user_data.change {
        Change::Create => format!("Write {file}, the boot script for your minions."),
        Change::Replace | Change::Add => {
            format!("REPLACE {file}, the boot script for your minions. The old one is kept as {file}.bak.")
        }
        Change::Keep | Change::Encrypt => format!("Keep {file}."),
    });
    let (file, parameters) = (wanted.config.file(), parameters(plan));
    let is_same = parameters.is_empty() && wanted.before.to_string() == wanted.config.to_string();
    steps.push(match found.has_config {
        false => format!("Write {file}, with these stack parameters:"),
        true if is_same => format!("Keep {file}."),
        true => format!("CHANGE {file}. Its other settings stay, and the old file is kept as {file}.bak."),
    });

    let mut lines =
        vec![paragraph("", &format!("For the stack {stack} in {region}, as {identity}, init will:")), String::new()];
    lines.extend(steps.iter().map(|step| paragraph("  - ", step)));
    lines.extend(parameters.iter().map(|line| format!("      {}", printable(line))));
    lines.extend(plan.notes.iter().map(|note| format!("\n{}", paragraph("Note: ", note))));
    lines.join("\n") + "\n"
}

fn parameter(Stored { name, change, .. }: &Stored, what: &str, how: &str) -> String {
    match change {
        Change::Create => format!("Store the master's {what} in the parameter {name}{how}."),
        Change::Replace => {
            format!("REPLACE the {what} in the parameter {name}{how}. The old one stays in its history.")
        }
        Change::Add => format!("Add the master's {what} to those in the parameter {name}."),
        Change::Encrypt => format!(
            "Store the same {what} AGAIN in the parameter {name}{how}. A deployed stack needs KmsKeyArn to read it."
        ),
        Change::Keep => format!("Keep the {what} in the parameter {name}{how}."),
    }
}

/// Those that are new or changed.
fn parameters(Plan { wanted, found, .. }: &Plan) -> Vec<String> {
    let (before, mut config) = (&wanted.before, wanted.config.clone());
    if found.network.is_some() {
        config.set_parameter("SecurityGroupIds", found.security_group.as_deref().unwrap_or("(the new group)"));
    }
    config.set_parameter("KmsKeyArn", found.kms_key.as_deref().unwrap_or("(the new key)"));
    let line = |name: &String| {
        let (old, new) = (before.parameter(name), config.parameter(name)?);
        let was = old.as_ref().map(|old| format!(", which was {old:?}")).unwrap_or_default();
        (old.as_ref() != Some(&new)).then(|| format!("{name} = {}{was}", if new.is_empty() { "(none)" } else { &new }))
    };
    config.parameter_names().iter().filter_map(line).collect()
}

pub fn next_steps(plan: &Plan, setup_file: &Path, is_checkout: bool) -> String {
    let is_cut_off = plan.found.network.as_ref().is_some_and(|one| network::subnets(one).is_empty());
    let apply = format!(
        "Deploy the stack: tofu -chdir=deploy/terraform init && tofu -chdir=deploy/terraform apply -var-file=../../{TFVARS}"
    );
    let next = match is_checkout {
        _ if is_cut_off => "Give the VPC a way to AWS's APIs, and run init again.",
        _ if matches!(plan.wanted.config, Config::Terraform(_)) => &apply,
        true => "Deploy the stack: sam build && sam deploy",
        false => "Deploy the stack: sam deploy",
    };
    let steps = [
        next.into(),
        format!("Check it: saltgate doctor --stack {}", plan.wanted.stack),
        format!("Launch a minion with {} as its user data.", plan.user_data.name),
        format!("When all works, delete {}, which holds the master's password.", setup_file.display()),
    ];
    format!("Done. Next:\n{}", steps.map(|step| paragraph("  - ", &step)).join("\n"))
}
