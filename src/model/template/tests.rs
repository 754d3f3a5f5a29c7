use super::*;
use crate::{
    model::suggest_template,
    sim::fixtures::{ID, instance},
};

fn templates(source: &str) -> Templates {
    Templates(source.split(',').map(|one| one.parse().unwrap()).collect())
}

fn fits(source: &str, name: &str) -> bool {
    templates(source).fit(name, &instance(ID).tagged("Role", "web").tagged("Glob", "*").tagged("Empty", ""))
}

fn carried(source: &str, name: &str) -> Vec<String> {
    templates(source).carried(name).iter().map(ToString::to_string).collect()
}

#[test]
fn every_placeholder_fits_its_value_and_has_its_shape() {
    for (field, value) in [
        ("{instance_hex}", &ID[2..]),
        ("{private_dns}", "IP-10-0-0-5.ec2.internal"),
        ("{private_host}", "ip-10-0-0-5"),
        ("{private_ip}", "10.0.0.5"),
        ("{private_ip_dashed}", "10-0-0-5"),
        ("{public_dns}", "ec2-203-0-113-5.compute-1.amazonaws.com"),
        ("{tag:Role}", "web"),
        ("{account}", "111122223333"),
        ("{region}", "us-east-1"),
        ("{az}", "us-east-1a"),
        ("*", "any.thing-at_all"),
        ("*", ""),
    ] {
        let (source, name) = (format!("{field}_{{instance_id}}"), format!("{value}_{ID}"));
        assert!(fits(&source, &name), "{name}");
        assert_eq!(carried(&source, &name), [ID]);
    }
}

#[test]
fn letter_case_counts_nowhere() {
    assert!(fits("{instance_id}", &ID.to_uppercase()));
    assert!(fits("{tag:Role}-{instance_id}", &format!("WEB-{ID}")));
    assert!(fits("web-{instance_id}", &format!("WEB-{ID}")));
    assert_eq!(carried("web-{instance_id}", &format!("WEB-{ID}")), [ID]);
}

#[test]
fn a_name_that_is_not_safe_to_send_still_carries_its_instance() {
    for tag in ["Web Server", "café", "a,b#", &"x".repeat(200)] {
        assert_eq!(carried("{tag:Name}-{instance_id}", &format!("{tag}-{ID}")), [ID], "{tag}");
    }
}

#[test]
fn a_tag_is_text_and_a_missing_or_empty_one_fits_nothing() {
    assert!(!fits("{tag:Glob}-{instance_id}", &format!("web-{ID}")));
    assert!(!fits("{tag:Gone}{instance_id}", ID));
    assert!(!fits("{tag:Empty}{instance_id}", ID));
}

#[test]
fn a_name_must_fit_to_its_end() {
    assert!(!fits("{instance_id}", &format!("{ID}.evil")));
    assert_eq!(carried("{instance_id}", &format!("{ID}.evil")), [""; 0]);
}

#[test]
fn a_long_id_is_not_also_a_short_one() {
    assert_eq!(carried("*{instance_hex}*", &format!("x-{}-y", &ID[2..])), [ID]);
    assert_eq!(carried("{instance_id}*", ID), [ID]);
}

#[test]
fn a_second_id_is_found_wherever_it_hides() {
    let name = format!("{ID}-i-2ca045a7");
    for source in ["{instance_id}-*", "*-{instance_id}", "*{instance_id}*", "{tag:A}-{instance_id}"] {
        assert_eq!(carried(source, &name), [ID, "i-2ca045a7"], "{source}");
    }
}

#[test]
fn an_id_between_two_lookalikes_is_not_lost() {
    let name = format!("a-deadbeef-{}-deadbeef-b", &ID[2..]);
    assert_eq!(carried("{tag:A}-{instance_hex}-{tag:B}", &name), [ID, "i-deadbeef"]);
    assert_eq!(carried("*-{instance_hex}*", &format!("a-deadbeef-{}-deadbeef", &ID[2..])), [ID, "i-deadbeef"]);
    assert!(carried("*{instance_hex}*", &format!("web{}db", &ID[2..])).contains(&ID.into()));
}

#[test]
fn a_long_run_of_digits_carries_only_so_many_ids() {
    let digits: String = (10..90).map(|n| n.to_string()).collect();
    assert_eq!(carried("*{instance_hex}*", &digits).len(), Templates::MOST_CARRIED);
}

#[test]
fn bad_templates_say_what_is_wrong() {
    for (source, expected) in [
        ("{instance-id}", "{instance_id}"),
        ("{instance_id", "to close"),
        ("a b{instance_id}", "not ' '"),
        ("{tag:}{instance_id}", "{tag:Key}"),
        ("*", "literal text"),
        ("{tag:Name}*", "literal text"),
        ("{region}", "{instance_id}"),
    ] {
        let error = source.parse::<Template>().unwrap_err();
        assert!(error.contains(expected), "{source}: {error}");
    }
}

#[test]
fn suggestions_name_the_template_that_would_fit() {
    let instance = instance(ID).tagged("Name", "web1").tagged("Env", "prod");
    for (name, expected) in [
        ("ip-10-0-0-5.ec2.internal", Some("{private_dns}")),
        ("ip-10-0-0-5.corp", Some("{private_host}.corp")),
        (&format!("web-{ID}.us-east-1"), Some("web-{instance_id}.{region}")),
        ("web1.example.com", Some("{tag:Name}.example.com")),
        ("WEB1", Some("{tag:Name}")),
        ("ip-10-0-0-55", None),
        ("db-prod", None),
    ] {
        assert_eq!(suggest_template(&name.parse().unwrap(), &instance).as_deref(), expected);
    }
}

#[test]
fn a_tags_key_cannot_add_to_a_suggested_template() {
    for key in ["a}*{tag:b", "a},*-{instance_id", "a,b"] {
        assert_eq!(suggest_template(&"web1.corp".parse().unwrap(), &instance(ID).tagged(key, "web1")), None, "{key}");
    }
}

#[test]
fn a_template_bound_to_an_account_holds_only_there() {
    assert!(fits("{tag:Role}@111122223333", "web"));
    assert!(!fits("{tag:Role}@444455556666", "web"));
    assert!("{tag:a@b}".parse::<Template>().unwrap().account.is_none());
    assert!("{instance_id}@prod".parse::<Template>().unwrap_err().contains("12 digits"));
}

#[test]
fn a_star_or_a_tag_can_imitate_only_the_names_that_it_reaches() {
    let imitates = |one: &str, other: &str| templates(one).0[0].can_imitate(&templates(other).0[0]);
    assert!(imitates("*-{instance_id}", "web-{instance_id}"));
    assert!(imitates("{tag:Role}-{instance_id}", "web-{private_host}"));
    assert!(imitates("{instance_id}.{tag:Env}", "{instance_id}.prod"));
    assert!(imitates("{tag:Name}", "{instance_id}"));
    assert!(!imitates("ci-{tag:Job}-{instance_id}", "web-{instance_id}"));
    assert!(!imitates("EC2AMAZ-*", "{instance_id}"));
    assert!(!imitates("{instance_id}", "{instance_id}"));
}
