use super::*;

fn refusal(pairs: &[(&str, &str)]) -> String {
    let failure = Settings::from_pairs(pairs).unwrap_err();
    assert_eq!(failure.fault, Fault::BadSettings);
    failure.message
}

#[test]
fn a_flag_beats_the_variable_which_beats_the_default_and_empty_is_unset() {
    let key_wait = |flag: &str, variable: &str| {
        let given = Given::from_sources(|_| Some(flag.into()), |_| Some(variable.into()));
        given.text("KeyWait").to_owned()
    };
    assert_eq!([key_wait("90s", "2h"), key_wait("", "2h"), key_wait(" ", "")], ["90s", "2h", "5m"]);
}

#[test]
fn plain_http_is_refused_except_to_loopback_or_by_choice() {
    for url in ["http://salt.example.com", "http://127.0.0.1.example.com", "http://localhost.example.com"] {
        assert!(refusal(&[("SaltApiUrls", url)]).contains("AllowPlainHttp"));
        assert!(Settings::from_pairs(&[("SaltApiUrls", url), ("AllowPlainHttp", "True")]).is_ok());
    }
    for url in ["http://127.0.0.1:8000", "http://localhost", "http://[::1]:8000"] {
        assert!(Settings::from_pairs(&[("SaltApiUrls", url)]).is_ok(), "{url}");
    }
}

#[test]
fn a_password_in_the_address_is_refused_and_not_repeated() {
    let message = refusal(&[("SaltApiUrls", "https://admin:hunter2@salt.example.com")]);
    assert!(message.contains("CredentialsParameter") && !message.contains("hunter2"), "{message}");
    assert!(!refusal(&[("SaltApiUrls", "https://admin:hunter,2@salt.example.com")]).contains("hunter"));
    assert!(!refusal(&[("CredentialsParameter", r#"{"password": "hunter2"}"#)]).contains("hunter"));
}

#[test]
fn a_bad_value_is_named_with_its_source_and_what_would_be_right() {
    assert_eq!(
        refusal(&[("KeyWait", "300")]),
        "KeyWait (--key-wait) has \"300\"; expected a duration in seconds, minutes or hours, such as 90s, 5m or 2h"
    );
    for (name, value, hint) in [
        ("SaltApiUrls", "salt:8000", "https://"),
        ("AdmissionWindow", "-5m", "90s"),
        ("DryRun", "yes", "true or false"),
        ("Admission", "auto", "inventory"),
        ("AllowedVpcs", "subnet-1234", "vpc-"),
        ("AllowedImages", " , ", "at least one"),
        ("AllowedProfiles", "arn:aws:iam::111122223333:role/web", "not of its role"),
        ("RequiredTags", "=prod", "Key=Value"),
        ("ProtectedMinions", "db1 db2", "commas"),
        ("RequiredTags", "Key=Salt,Value=yes", "Salt=yes"),
        ("RequiredTags", "Salt!=no", "does not negate"),
        ("RequiredTags", "Name=tag:Salt,Values=yes", "Salt=yes"),
        ("RequiredTags", "Salt=yes,Salt=true", "one value for each key"),
        ("RequiredTags", "Salt=yes;Env=prod", "commas"),
        ("RequiredTags", "Salt=\"yes\"", "without quotes"),
        ("RequiredTags", "Env=prod*", "exact value"),
        ("ProtectedMinions", "db[", "glob"),
        ("ProtectedMinions", "^vault-.*", "try vault-*"),
        ("ProtectedMinions", "vault-.*", "try vault-*"),
        ("ProtectedMinions", r"E@db\d+\.prod$", "try db[0-9]*.prod"),
        ("MinionIdTemplates", "{id}", "{instance_id}"),
        ("Accounts", "organization, 111122223333", "alone"),
        ("ExcludedAccounts", "1111", "12 digits"),
        ("Regions", "us-east-1a", "us-east-1"),
        ("MemberRoleName", "arn:aws:iam::111122223333:role/x", "not its ARN"),
        ("HopRoleArn", "saltgate-hop", "arn:aws:iam"),
        ("ExternalId", "two words", "not shown"),
    ] {
        let message = refusal(&[(name, value)]);
        assert!(message.starts_with(name) && message.contains(hint), "{message}");
    }
}

#[test]
fn lists_allow_spaces_and_a_last_comma() {
    let rules = Settings::from_pairs(&[("RequiredTags", " Env = prod , Cost Centre,")]).unwrap().rules;
    let web = crate::sim::fixtures::instance(crate::sim::fixtures::ID).tagged("Env", "prod");
    assert_eq!(rules.policy.check(&web).unwrap_err(), "it has no tag \"Cost Centre\", which RequiredTags asks for");
    assert_eq!(rules.policy.check(&web.tagged("Cost Centre", "")), Ok(()));
}

#[test]
fn a_glob_protects_in_any_letter_case() {
    let rules = Settings::from_pairs(&[("ProtectedMinions", "vault.*, db[^0]")]).unwrap().rules;
    assert_eq!(["VAULT.corp", "Db1", "db0"].map(|id| rules.protected.is_match(id)), [true, true, false]);
}

#[test]
fn a_misspelt_variable_gets_a_suggestion() {
    let names = ["SALTGATE_DRYRUN", "saltgate_dry_run", "SALTGATE_DRY_RUN", STACK_NAME, "HOME"];
    let warnings = stray_variables(names.map(Into::into));
    assert_eq!(warnings.len(), 2);
    assert!(warnings.iter().all(|warning| warning.message.ends_with("did you mean SALTGATE_DRY_RUN?")));
}
