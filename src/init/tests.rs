//! `init`'s choices, on hand-made findings.

use serde_json::json;

use super::{config::Config, samconfig::Samconfig, tfvars::Tfvars, *};
use crate::{
    aws::{Endpoint, MasterNetwork, Source, Subnet},
    model::{SPECS, in_lower_case},
    sim::fixtures::RECEIPT_KEY,
};

const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----";

fn file() -> serde_json::Value {
    json!({
        "version": 1, "url": "https://10.0.1.5:8443", "address": "10.0.1.5", "username": "saltgate",
        "password": "hunter2", "eauth": "file", "certificate": CERTIFICATE, "keys": 0,
        "instance_id": "i-0abc123def4567890", "region": "us-east-1",
    })
}

fn setup() -> SetupFile {
    SetupFile::from_json(&file()).unwrap()
}

/// The master is in `subnet-a`. Each subnet is given as its id, its zone, and whether it has NAT.
fn vpc(subnets: &[(&str, &str, bool)]) -> MasterNetwork {
    MasterNetwork {
        instance: "i-0abc123def4567890".into(),
        vpc: "vpc-1".into(),
        subnet: "subnet-a".into(),
        security_group: "sg-1".into(),
        subnets: subnets
            .iter()
            .map(|&(id, zone, has_nat)| Subnet {
                id: id.into(),
                zone: zone.into(),
                range: "10.0.1.0/24".into(),
                has_nat,
            })
            .collect(),
        endpoints: Vec::new(),
    }
}

/// Without NAT, and with the three endpoints, which let in `source` alone.
fn vpc_with_endpoints(source: &Source) -> MasterNetwork {
    let endpoint = |service: &str| Endpoint {
        service: service.into(),
        security_groups: vec!["sg-e".into()],
        sources: vec![source.clone()],
    };
    MasterNetwork { endpoints: ["ec2", "ssm", "sts"].map(endpoint).into(), ..vpc(&[("subnet-a", "a", false)]) }
}

fn new_account() -> Found {
    Found {
        identity: "arn:aws:iam::123456789012:user/ops".into(),
        region: "us-east-1".parse().unwrap(),
        is_deployed: false,
        kms_key: None,
        login: None,
        new_receipt_key: RECEIPT_KEY.into(),
        certificate: None,
        network: Some(vpc(&[("subnet-a", "a", true)])),
        security_group: None,
        unreserved_concurrency: Ok(1000),
        template: Some(TEMPLATE.into()),
        function_zip: None,
        has_config: false,
        user_data: None,
    }
}

fn planned(keys: u64, config: Option<&str>, found: Found) -> Fallible<Plan> {
    planned_in(Config::Sam(Samconfig::parse(config)?), keys, found)
}

fn planned_in(config: Config, keys: u64, found: Found) -> Fallible<Plan> {
    let setup = SetupFile { keys, ..setup() };
    let given = Given::from_sources(|_| None, |_| None);
    plan::make(Wanted::new(setup, config, None, &given, &Options::default())?, found)
}

#[test]
fn the_functions_go_where_they_can_reach_aws_in_two_zones() {
    let all = [("subnet-a", "b", false), ("subnet-b", "a", true), ("subnet-c", "b", true), ("subnet-d", "c", true)];
    assert_eq!(network::subnets(&vpc(&all)), ["subnet-c", "subnet-b"]);
    assert_eq!(network::subnets(&vpc(&all[..1])), [""; 0]);
    assert_eq!(network::subnets(&vpc_with_endpoints(&Source::PrefixList)), ["subnet-a"]);
}

#[test]
fn the_stack_reserves_only_what_the_account_can_spare() {
    let reserved = |unreserved| {
        let config =
            planned(0, None, Found { unreserved_concurrency: Ok(unreserved), ..new_account() }).unwrap().wanted.config;
        ["MaxConcurrency", "RevokeConcurrency"].map(|name| config.parameter(name).unwrap_or("default".into()))
    };
    assert_eq!(reserved(103), ["default", "default"]);
    assert_eq!(reserved(102), ["default", "0"]);
    assert_eq!(reserved(10), ["0", "default"]);
}

#[test]
fn only_a_new_stack_on_a_master_with_keys_starts_paused() {
    let dry_run = |keys, is_deployed| {
        planned(keys, None, Found { is_deployed, ..new_account() }).unwrap().wanted.config.parameter("DryRun")
    };
    assert_eq!([dry_run(0, false), dry_run(3, false), dry_run(3, true)], [None, Some("true".into()), None]);
}

#[test]
fn a_stored_login_is_said_to_be_replaced_and_keeps_its_client_certificate() {
    let stored = json!({"username": "old", "password": "older", "eauth": "pam", "client_key": "KEY"}).to_string();
    let plan = planned(0, None, Found { login: Some(stored.into()), ..new_account() }).unwrap();
    assert!(plan.login.value().contains("hunter2") && plan.login.value().contains("KEY"));
    let said = show::plan(&plan);
    assert!(said.contains("REPLACE the login") && !said.contains("hunter2") && !said.contains("older"), "{said}");
    let again = planned(0, None, Found { login: Some(plan.login.value().into()), ..new_account() }).unwrap();
    assert_eq!(again.login.change, Change::Encrypt);
}

#[test]
fn a_samconfig_keeps_its_comments_and_its_other_parameters() {
    let old = "# Ours.\nversion = 0.1\n[default.deploy.parameters]\nstack_name = \"gate\" # Chosen once.\n\
        parameter_overrides = \"SaltApiUrls=\\\"https://old:8443\\\" RequiredTags=\\\"Team=a b\\\" \
        KeyWait=1m\"\n";
    let plan = planned(0, Some(old), new_account()).unwrap();
    let text = plan.wanted.config.to_string();
    assert!(text.contains("# Ours.") && text.contains("stack_name = \"gate\" # Chosen once."), "{text}");
    let reread = Samconfig::parse(Some(&text)).unwrap();
    let values =
        ["SaltApiUrls", "RequiredTags", "KeyWait", "CaParameter"].map(|name| reread.overrides.get(name).unwrap());
    assert_eq!(values, ["https://10.0.1.5:8443", "Team=a b", "1m", "/saltgate/logins/gate/ca"]);
    assert!(show::plan(&plan).contains("which was \"https://old:8443\""));
}

#[test]
fn a_samconfig_that_would_lose_something_is_refused() {
    for (text, hint) in [
        ("version = 0.1\n[default", "line 2"),
        ("default = 1", "a table"),
        ("[default.deploy.parameters]\nparameter_overrides = \"file://values.yaml\"", "Name=\"value\""),
        ("[default.deploy.parameters]\nparameter_overrides = \"KeyWait=soon\"", "KeyWait (samconfig.toml)"),
        ("[default.global.parameters]\nregion = \"eu-west-1\"", "AWS_REGION"),
    ] {
        let message = planned(0, Some(text), new_account()).err().unwrap().message;
        assert!(message.contains(hint), "{message}");
    }
}

#[test]
fn no_refusal_of_a_set_up_file_quotes_the_password() {
    for member in ["version", "url", "address", "password", "certificate", "keys", "instance_id", "region"] {
        let mut damaged = file();
        damaged[member] = if member == "password" { json!(["hunter2"]) } else { json!("hunter2 ") };
        let problem = SetupFile::from_json(&damaged).err().unwrap();
        assert!(problem.contains(member) && !problem.contains("hunter2"), "{problem}");
    }
}

#[test]
fn a_kms_key_that_is_named_and_missing_is_refused_and_not_replaced() {
    let config = "version = 0.1\n[default.deploy.parameters]\nparameter_overrides = 'KmsKeyArn=arn:aws:kms:gone'";
    let failure = planned(0, Some(config), new_account()).err().unwrap();
    assert!(failure.message.contains("arn:aws:kms:gone\", which does not exist"), "{failure}");
}

#[test]
fn the_receipt_key_is_made_once_and_outlasts_a_new_password() {
    let after = |stored: serde_json::Value| {
        let login = planned(0, None, Found { login: Some(stored.to_string().into()), ..new_account() })?.login;
        Fallible::Ok((
            login.change,
            serde_json::from_str::<serde_json::Value>(login.value()).unwrap()["receipt_key"].take(),
        ))
    };
    let (login, old) = (json!({"username": "saltgate", "password": "hunter2", "eauth": "file"}), "ab".repeat(32));
    assert_eq!(after(login), Ok((Change::Add, json!(RECEIPT_KEY))));
    assert_eq!(after(json!({"password": "older", "receipt_key": old})), Ok((Change::Replace, json!(old))));
    assert!(after(json!({"receipt_key": "cut short"})).unwrap_err().message.contains("64 hex digits"));
}

#[test]
fn a_folder_that_does_not_know_the_deployed_stack_may_not_give_it_another_master() {
    let with = |password: &str, certificate: &str, kms_key: Option<&str>| {
        let login = json!({"username": "saltgate", "password": password, "eauth": "file", "receipt_key": RECEIPT_KEY});
        let (login, certificate) = (Some(login.to_string().into()), Some(certificate.into()));
        planned(
            0,
            None,
            Found { is_deployed: true, login, certificate, kms_key: kms_key.map(Into::into), ..new_account() },
        )
    };
    let (another, key) = (CERTIFICATE.replace("AAAA", "BBBB"), Some("arn:aws:kms:us-east-1:123456789012:key/1"));
    for refused in [with("another", &another, key), with("hunter2", &another, key), with("older", CERTIFICATE, None)] {
        assert!(refused.err().unwrap().message.contains("--stack NAME"));
    }
    let plan = with("older", CERTIFICATE, key).unwrap();
    assert_eq!(plan.login.change, Change::Replace);
    assert!(plan.notes.iter().any(|note| note.contains("DEPLOYED ALREADY")), "{:?}", plan.notes);
}

#[test]
fn the_note_on_a_new_address_goes_by_the_urls_that_the_stack_will_call() {
    // The set-up file has https://10.0.1.5:8443.
    let notes = |old: &str, option: &str| {
        let text = format!("[default.deploy.parameters]\nparameter_overrides = 'SaltApiUrls={old}'");
        let config = Config::Sam(Samconfig::parse(Some(&text)).unwrap());
        let given = Given::from_sources(|spec| (spec.name == "SaltApiUrls").then(|| option.into()), |_| None);
        let wanted = Wanted::new(setup(), config, None, &given, &Options::default()).unwrap();
        plan::make(wanted, Found { is_deployed: true, ..new_account() }).unwrap().notes.concat()
    };
    assert!(notes("https://salt:8000", "https://salt:8443").contains("another port"));
    assert!(notes("https://10.0.1.5:8000", "https://salt:8443").contains("another port"));
    assert!(notes("https://10.0.1.5", "").contains("another port"));
    assert!(notes("https://salt:8000", "").contains("adding --salt-api-urls https://salt:8000"));
    assert!(!notes("https://salt:8000", "https://salt:8000/").contains("LOCKED OUT"));
}

#[test]
fn each_variable_is_written_with_the_type_that_the_module_declares() {
    let module = include_str!("../../deploy/terraform/variables.tf");
    let others = [
        "SubnetIds",
        "SecurityGroupIds",
        "MaxConcurrency",
        "RevokeConcurrency",
        "KmsKeyArn",
        "AlarmTopicArn",
        "AlarmEmail",
    ];
    for name in SPECS.iter().map(|spec| spec.name).chain(others) {
        let (mut file, variable) = (Tfvars::parse(None).unwrap(), in_lower_case(name, '_'));
        file.set_parameter(name, "1");
        let declared = regex::Regex::new(&format!(r#"(?s)variable "{variable}" .*?\n  type += (\S+)"#)).unwrap();
        let expected = match &declared.captures(module).expect(name)[1] {
            "list(string)" => json!(["1"]),
            "number" => json!(1),
            "bool" => json!(false),
            _ => json!("1"),
        };
        assert_eq!(json!(file.variables), json!({variable: expected}));
    }
}

#[test]
fn a_setting_that_no_longer_exists_stops_nothing_and_is_left_in_the_file() {
    let sam = Samconfig::parse(Some("[default.deploy.parameters]\nparameter_overrides = 'WatchEvents=true'")).unwrap();
    let terraform = Tfvars::parse(Some(r#"{"watch_events": true}"#)).unwrap();
    for config in [Config::Sam(sam), Config::Terraform(terraform)] {
        assert_eq!(
            planned_in(config, 0, new_account()).unwrap().wanted.config.parameter("WatchEvents").unwrap(),
            "true"
        );
    }
}

#[test]
fn an_endpoint_is_open_to_a_range_that_holds_the_whole_subnet() {
    for (range, is_open) in [
        ("0.0.0.0/0", true),
        ("10.0.0.0/16", true),
        ("10.0.1.0/24", true),
        ("10.0.1.0/25", false),
        ("10.0.2.0/24", false),
    ] {
        let network = Some(vpc_with_endpoints(&Source::Range(range.into())));
        let notes = planned(0, None, Found { network, ..new_account() }).unwrap().notes;
        assert_eq!(!notes.concat().contains("sg-e"), is_open, "{range}");
    }
}

#[test]
fn comments_among_the_overrides_stay_beside_their_parameters() {
    let file =
        |items: &str| format!("version = 0.1\n[default.deploy.parameters]\nparameter_overrides = [{items}] # All.\n");
    for last in ["'C=3' # Of C.\n", "'C=3', # Of C.\n"] {
        let old = file(&format!("\n    # Above A.\n    'A=1', # Of A.\n    # 'B=0',\n    \"B=2\",\n    {last}"));
        let mut config = Samconfig::parse(Some(&old)).unwrap();
        config.set_parameter("A", "9");
        config.set_parameter("D", "4");
        let new = "\n    # Above A.\n    'A=\"9\"', # Of A.\n    # 'B=0',\n    \"B=2\",\n    'C=3', # Of C.\n    'D=\"4\"',\n";
        assert_eq!(config.document.to_string(), file(new));
        for name in ["A", "B", "C", "D"] {
            config.remove_parameter(name);
        }
        assert_eq!(
            config.document.to_string(),
            file("\n    # Above A.\n     # Of A.\n    # 'B=0',\n     # Of C.\n").replace("     #", "    #")
        );
    }
}

#[test]
fn a_profile_in_the_samconfig_must_be_the_shells() {
    let fits = |sam, shell: Option<&str>, has_keys| folder::check_profile(sam, shell.map(Into::into), has_keys).is_ok();
    assert!(
        fits(None, Some("dev"), true) && fits(Some("prod"), Some("prod"), false) && fits(Some("default"), None, false)
    );
    assert!(
        !fits(Some("prod"), None, false)
            && !fits(Some("default"), Some("dev"), false)
            && !fits(Some("prod"), Some("prod"), true)
    );
}

#[test]
fn a_message_for_terraform_has_the_modules_names_and_the_operators_own_values() {
    let config = Config::Terraform(Tfvars::parse(None).unwrap());
    let said =
        config.in_its_words(r#"RequiredTags has "a DryRun"; set MaxConcurrency, not /x/Accounts or Accountship"#);
    assert_eq!(said, r#"required_tags has "a DryRun"; set max_concurrency, not /x/Accounts or Accountship"#);
}
