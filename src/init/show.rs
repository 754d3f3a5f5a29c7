//! `init`'s plan, as it is shown before the question.

use std::path::Path;

use super::{
    config::Config,
    network,
    plan::{Access, Change, KmsKey, Plan, Stored},
    tfvars::TFVARS,
};
use crate::output::{people::paragraph, printable};

pub fn plan(plan: &Plan) -> String {
    let Plan { stack, region, identity, .. } = plan;
    let mut steps = Vec::from_iter(plan.access.iter().flat_map(access));
    steps.push(match &plan.kms_key {
        KmsKey::Existing(arn) => format!("Use the KMS key {arn}."),
        KmsKey::New { alias } => format!("Create the KMS key {alias}."),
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
    let (file, parameters) = (plan.config.file(), parameters(plan));
    steps.push(match plan.before.is_new() {
        true => format!("Write {file}, with these stack parameters:"),
        false if parameters.is_empty() && plan.before.to_string() == plan.config.to_string() => {
            format!("Keep {file}.")
        }
        false => format!("CHANGE {file}. Its other settings stay, and the old file is kept as {file}.bak."),
    });

    let mut lines =
        vec![paragraph("", &format!("For the stack {stack} in {region}, as {identity}, init will:")), String::new()];
    lines.extend(steps.iter().map(|step| paragraph("  - ", step)));
    lines.extend(parameters.iter().map(|line| format!("      {}", printable(line))));
    lines.extend(plan.notes.iter().map(|note| format!("\n{}", paragraph("Note: ", note))));
    lines.join("\n") + "\n"
}

fn access(Access { network, name, group, port }: &Access) -> [String; 2] {
    let (vpc, theirs, master) = (&network.vpc, &network.security_group, &network.instance);
    [
        match group {
            Some(id) => format!("Use the security group {name} ({id}) for the functions."),
            None => format!("Create the security group {name} in {vpc}, for the functions."),
        },
        format!("Let that group reach port {port} in {theirs}, the security group of the master {master}."),
    ]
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
fn parameters(Plan { before, config, kms_key, access, .. }: &Plan) -> Vec<String> {
    let mut config = config.clone();
    if let Some(access) = access {
        config.set_parameter("SecurityGroupIds", access.group.as_deref().unwrap_or("(the new group)"));
    }
    config.set_parameter("KmsKeyArn", if let KmsKey::Existing(arn) = kms_key { arn } else { "(the new key)" });
    let line = |name: &String| {
        let (old, new) = (before.parameter(name), config.parameter(name)?);
        let was = old.as_ref().map(|old| format!(", which was {old:?}")).unwrap_or_default();
        (old.as_ref() != Some(&new)).then(|| format!("{name} = {}{was}", if new.is_empty() { "(none)" } else { &new }))
    };
    config.parameter_names().iter().filter_map(line).collect()
}

pub fn next_steps(plan: &Plan, setup_file: &Path, is_checkout: bool) -> String {
    let is_cut_off = |access: &Access| network::subnets(&access.network).is_empty();
    let apply = format!(
        "Deploy the stack: tofu -chdir=deploy/terraform init && tofu -chdir=deploy/terraform apply -var-file=../../{TFVARS}"
    );
    let next = match is_checkout {
        _ if plan.access.as_ref().is_some_and(is_cut_off) => "Give the VPC a way to AWS's APIs, and run init again.",
        _ if matches!(plan.config, Config::Terraform(_)) => &apply,
        true => "Deploy the stack: sam build && sam deploy",
        false => "Deploy the stack: sam deploy",
    };
    let steps = [
        next.into(),
        format!("Check it: saltgate doctor --stack {}", plan.stack),
        format!("Launch a minion with {} as its user data.", plan.user_data.name),
        format!("When all works, delete {}, which holds the master's password.", setup_file.display()),
    ];
    format!("Done. Next:\n{}", steps.map(|step| paragraph("  - ", &step)).join("\n"))
}
