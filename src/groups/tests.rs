use super::*;
use crate::{model::*, sim::fixtures::*};

/// Documents in this form are in users' parameters, so it must always be read as it is here.
const STORED: &str = r#"version: 1
groups:
  - name: eks                        # not minions
    match: {tags: {"eks:cluster-name": "*"}}
    admission: never
  - name: web
    match:
      accounts: [012345678901]
      regions: us-east-1
      vpcs: vpc-0a1b2c3d
      subnets: subnet-0a1b2c3d
      images: ami-0a1b2c3d
      profiles: [web-prod]
    ids: ["web-{instance_id}"]
    admission: tag
    roles: [web, prod]
  - name: ci
    match: {auto_scaling_groups: "ci-*"}
"#;

fn read_under(settings: &[(&str, &str)], text: &str) -> Fallible<Vec<Group>> {
    read(text, "/groups", &rules(&[&[DEFAULT_ADMISSION], settings].concat()))
}

fn in_words(text: &str) -> Vec<String> {
    let words = |group: &Group| {
        let values = |one: &Condition| Vec::from_iter(one.patterns.iter().map(|pattern| &*pattern.text)).join("|");
        let conditions = Vec::from_iter(group.conditions.iter().map(|one| format!("{}={}", one.property, values(one))));
        let (ids, admission) =
            (some_of(&group.templates.0), group.admission.map_or("never".into(), |one| one.to_string()));
        format!("{}: {}; {ids}; {admission}; {}", group.name, conditions.join(", "), group.roles.join(" "))
    };
    read_under(&[], text).unwrap().iter().map(words).collect()
}

/// A document whose fourth line is this one, in the group `a`.
fn with_line(line: &str) -> String {
    format!("version: 1\ngroups:\n  - name: a\n    {line}\n")
}

#[track_caller]
fn assert_refused(settings: &[(&str, &str)], text: &str, words: &[&str]) {
    let failure = read_under(settings, text).expect_err(text);
    assert_eq!(failure.fault, Fault::BadParameter);
    assert!(words.iter().all(|word| failure.message.contains(word)), "{text}\n{failure}");
}

#[test]
fn a_stored_document_of_version_1_opens_whole() {
    let web = "web: account=012345678901, region=us-east-1, VPC=vpc-0a1b2c3d, subnet=subnet-0a1b2c3d, \
        image=ami-0a1b2c3d, instance profile=web-prod; web-{instance_id}; tag; prod web";
    let eks = r#"eks: tag "eks:cluster-name"=*; {instance_id}; never; "#;
    assert_eq!(in_words(STORED), [eks, web, "ci: Auto Scaling group=ci-*; {instance_id}; console; "]);
}

#[test]
fn how_it_was_saved_or_typed_makes_no_difference() {
    for text in [
        STORED.replace('\n', "\r\n"),
        format!("\u{feff}---\n# café\n{STORED}"),
        STORED.replace("never", "Never").replace("us-east", "US-East").replace("vpc-0a", "VPC-0A"),
        STORED.replace("[012345678901]", "0123-4567-8901").replace("version: 1", "version: '1'"),
        STORED.replace("[012345678901]", "012345678901"),
    ] {
        assert_eq!(in_words(&text), in_words(STORED), "{text}");
    }
    let json = r#"{"version": 1, "groups": [{"name": "a", "match": {"accounts": 111122223333}}]}"#;
    assert_eq!(in_words(json), in_words(&with_line("match: {accounts: '111122223333'}")));
}

#[test]
fn values_stay_as_they_were_typed() {
    for value in [
        "yes",
        "No",
        "True",
        "1.10",
        "007",
        "0x1F",
        "1e3",
        "1_000",
        ".inf",
        "2026-01-31",
        "123456789012345678901234567890123456789012",
    ] {
        for form in [value.to_owned(), format!("[{value}]")] {
            let text = format!("\u{feff}# é\n{}", with_line(&format!("match: {{tags: {{{value}: {form}}}}}")));
            assert_eq!(in_words(&text), [format!("a: tag \"{value}\"={value}; {{instance_id}}; console; ")]);
        }
    }
}

#[test]
fn values_with_commas_between_them_are_a_list() {
    let takes = |line: &str, one: Instance| read_under(&[], &with_line(line)).unwrap()[0].unmet(&one).is_none();
    let scaled = |name| instance(ID).tagged("aws:autoscaling:groupName", name);
    for list in ["db-blue, db-green", "db-blue,db-green,", "db-blue; db-g*", "\"db-blue, db-green\""] {
        let line = format!("match:\n      auto_scaling_groups: {list}");
        assert_eq!(["db-blue", "db-green", "db"].map(|name| takes(&line, scaled(name))), [true, true, false], "{list}");
    }
    assert!(takes("match:\n      profiles: db-*, min*", instance(ID)));
    let owners = |typed: &str| {
        let line = format!("match:\n      tags:\n        Team: {typed}");
        ["a", "a, b"].map(|team| takes(&line, instance(ID).tagged("Team", team)))
    };
    assert_eq!([owners("a, b"), owners("'a, b'")], [[true, true], [false, true]]);
    assert!(takes("match: {auto_scaling_groups: 'Web servers'}", scaled("Web servers")));
}

#[test]
fn aliases_and_merges_repeat_what_they_name() {
    let text = "version: 1\ngroups:\n- &a {name: a, match: {accounts: &n 012345678901}, roles: 1.10}\n\
        - {<<: *a, name: b}\n- {name: c, match: {accounts: [*n]}, roles: [1.10]}";
    let expected = ["a", "b", "c"].map(|name| format!("{name}: account=012345678901; {{instance_id}}; console; 1.10"));
    assert_eq!(in_words(text), expected);
}

#[test]
fn each_mistake_is_named_with_its_line() {
    for (line, cause) in [
        ("role: web", "role"),
        ("name: b", "name"),
        ("match: {account: 1}", "accounts"),
        ("match: {tags: {A: x, A: y}}", "A"),
        ("match:", "lacks a value"),
        ("match: {tags: {}}", "lacks a value"),
        ("match: {tags: {Env: }}", "lacks a value"),
        ("match: {tags: {\"aws:*\": x}}", "a whole key"),
        ("match: {vpcs: []}", "lacks a value"),
        ("match: {accounts: 12345678901}", "12 digits"),
        ("match: {regions: us-east-1a}", "a region"),
        ("match: {subnets: vpc-0a1b2c3d}", "subnet-"),
        ("match: {profiles: \"arn:aws:iam::*:role/web\"}", "not of its role"),
        ("match: {profiles: team/*}", "without its path"),
        ("match: {profiles: “db-*”}", "straight quotes, as in \"db-*\""),
        ("match: {auto_scaling_groups: ‘db’}", "straight quotes"),
        ("match: {tags: {Tier: `db`}}", "line 4"),
        ("match: {tags: {“Tier”: db}}", "straight quotes"),
        ("match: {tags: {Tier: \"db\u{a0}\"}}", "invisible"),
        ("match: {profiles: db-* web-*}", "instance profile"),
        ("match: {profiles: 'arn:aws:iam::1:instance-profile/a arn:aws:iam::1:instance-profile/b'}", "name or ARN"),
        ("match: {auto_scaling_groups: db-blue db-green}", "[db-blue, db-green]"),
        ("match: {auto_scaling_groups: db–blue}", "plain hyphens"),
        ("match: {auto_scaling_groups: \"arn:aws:autoscaling:*\"}", "not its ARN"),
        ("match: {vpcs: subnet-*}", "vpc-"),
        ("match: {auto_scaling_groups: *-ci}", "double quotes"),
        ("ids: {instance_id}", "double quotes"),
        ("ids: [{instance_id}]", "double quotes"),
        ("ids: [web-{instance_id}]", "double quotes"),
        ("ids: {tag:Name}-{instance_id}", "double quotes"),
        ("ids: web-{instance}", "{instance_id}"),
        ("ids: \"*\"", "literal text"),
        ("ids:", "lacks a value"),
        ("admission: proof", "never"),
        ("admission: [tag, console]", "a single value"),
        ("admission: preseed", "the stack's Admission"),
        ("roles: web, prod", "A-Z"),
    ] {
        assert_refused(&[], &with_line(line), &["line 4", cause]);
    }
    assert_refused(&[], &with_line("admission: never\n    roles: web"), &["line 5", "not minions"]);
    assert_refused(&[], &(with_line("roles: a") + "  - name: A"), &["line 5", "line 3"]);
    assert_refused(&[], "version: 2\ngroups: []", &["line 1", "only version"]);
    assert_refused(&[], "version: 1\ngroups: []", &["line 2", "no instance could join"]);
    assert_refused(&[], "groups: [{name: a}]", &["version"]);
    assert_refused(&[], &format!("```yaml\n{STORED}```\n"), &["line 1", "Markdown"]);
    assert_refused(&[], " \n", &["empty"]);
}

#[test]
fn a_character_that_nobody_sees_is_named_with_its_place() {
    let pasted = |plain, odd| STORED.replacen(plain, odd, 1);
    for (text, words) in [
        (pasted("version: 1", "version:\u{a0}1"), ["no-break space", "(U+00A0) at line 1, column 9"]),
        (pasted("  - name: web", "\u{2003} - name: web"), ["plain spaces", "(U+2003) at line 6, column 1"]),
        (pasted("groups:", "\u{200b}groups:"), ["invisible", "(U+200B) at line 2, column 1"]),
        (pasted("- name: ci", "– name: ci"), ["plain hyphens", "(U+2013) at line 17"]),
        (pasted("roles: ", "roles："), ["full-width", "(U+FF1A) at line 16"]),
        (pasted("admission: tag", "\u{430}dmission: tag"), ["line 15", "(U+0430) at column 5"]),
        (pasted("\"web-{instance_id}\"", "“web-{instance_id}”"), ["line 14", "straight quotes"]),
        (pasted("version: 1", "version: “1”"), ["line 1", "straight quotes"]),
        (pasted("\"ci-*\"", "\"ci-\u{200b}*\""), ["line 18", "\"ci-*\", without the invisible"]),
        // YAML would take each of these for part of a value, and the instance would miss its group.
        (with_line("match:\n      tags:\n        Tier: db\u{a0}# ours"), ["no-break space", "line 6"]),
        (with_line("match: {tags: {Owner: O'Brien, Tier: data\u{ad}base}}"), ["invisible", "line 4"]),
        (with_line("match: {tags: {Tier: db，web}}"), ["full-width", "line 4"]),
    ] {
        assert_refused(&[], &text, &words);
    }
}

#[test]
fn quotes_and_comments_may_have_special_spaces_and_dashes() {
    for (typed, value) in [
        ("\"a\u{a0}–\u{a0}b\"", "a\u{a0}–\u{a0}b"),
        ("'it''s – a'", "it's – a"),
        (r#""a \" – b""#, "a \" – b"),
        ("café  # it’s\u{a0}– ours", "café"),
    ] {
        let groups = read_under(&[], &with_line(&format!("match:\n      tags:\n        Team: {typed}"))).unwrap();
        assert!(groups[0].unmet(&instance(ID).tagged("Team", value)).is_none(), "{typed}");
    }
}

#[test]
fn tags_in_another_tools_form_are_refused_with_ours() {
    for tags in [
        "Tier=db",
        "[Tier=db, Env=prod]",
        "[{Tier: db}]",
        "[{Key: Tier, Value: db}]",
        "{Tier=db}",
        "{Tier:db}",
        "{Key: Tier, Value: db}",
        "{Name: Tier, Values: [db]}",
    ] {
        assert_refused(&[], &with_line(&format!("match: {{tags: {tags}}}")), &["line 4", "tags: {Tier: db}"]);
    }
    assert_refused(&[], &with_line("match: {tags: {'tag:Tier': db}}"), &["line 4", "without tag:"]);
    assert_refused(&[], &with_line("match: profiles=db"), &["line 4", "match: {"]);
    assert_refused(&[], "version: 1\ngroups:\n  db: {roles: db}", &["line 3", "groups is a list"]);
}

#[test]
fn a_tags_value_in_a_block_is_refused_for_its_line_ends() {
    for block in [">\n          db", "|-\n          db\n          web"] {
        assert_refused(&[], &with_line(&format!("match:\n      tags:\n        Tier: {block}")), &["[db, web]"]);
    }
}

#[test]
fn a_group_that_the_extension_would_refuse_is_refused_with_its_line() {
    let roles = |count, between| Vec::from_iter((0..count).map(|n| format!("r{n}"))).join(between);
    assert_eq!(read_under(&[], &with_line(&format!("roles: [{}]", roles(1000, ", ")))).unwrap()[0].roles.len(), 1000);
    assert_refused(&[], &with_line(&format!("roles: [{}]", roles(1001, ", "))), &["line 4", "at most 1000 roles"]);
    assert_refused(&[], &with_line(&format!("roles:\n    - {}", roles(1500, "\n    - "))), &["line 1005", "has 1500"]);
    for bad in ["r".repeat(161), "'a b'".into()] {
        assert_refused(&[], &with_line(&format!("roles: {bad}")), &["line 4", "1 to 64 characters"]);
        assert_refused(&[], &format!("version: 1\ngroups:\n- name: {bad}"), &["line 3", "1 to 64 characters"]);
    }
}

#[test]
fn a_template_that_the_other_settings_rule_out_is_refused() {
    assert_refused(&[("Receipts", "false")], &with_line("ids: EC2AMAZ-*"), &["line 4", "Receipts"]);
    let bound = with_line("ids: '{instance_id}@444455556666'");
    assert_refused(&[("Accounts", "111122223333")], &bound, &["line 4", "watched"]);
    assert_refused(&[("Admission", "preseed")], &with_line("ids: '{private_dns}'"), &["line 3", "preseed"]);
    assert!(read_under(&[("Admission", "preseed")], &with_line("ids: '{private_dns}'\n    admission: tag")).is_ok());
}

#[test]
fn the_limit_is_64_kib_before_and_after_aliases() {
    let padded =
        |size: usize| String::from_iter(with_line("roles: a").chars().chain(std::iter::repeat('#')).take(size));
    assert!(read_under(&[], &padded(LARGEST)).is_ok());
    assert_refused(&[], &padded(LARGEST + 1), &["64 KiB"]);
    let repeated = |times: usize| {
        with_line(&format!("match: {{tags: {{A: [&x {}{}]}}}}", "x".repeat(250), ", *x".repeat(4 * times)))
    };
    assert!(read_under(&[], &repeated(60)).is_ok());
    assert_refused(&[], &repeated(70), &["64 KiB", "aliases"]);
    let levels = (1..12).map(|n| format!("&a{n} [{}]", vec![format!("*a{}", n - 1); 9].join(",")));
    assert_refused(&[], &with_line(&format!("roles: [&a0 [], {}]", Vec::from_iter(levels).join(", "))), &["64 KiB"]);
    assert_refused(&[], &with_line(&format!("roles: {}", "[".repeat(100) + &"]".repeat(100))), &["levels"]);
}

#[test]
fn as_many_groups_as_fit_are_read() {
    let groups = String::from_iter((0..1500).map(|n| format!("- {{name: g{n}, ids: 'g{n}-{{instance_id}}'}}\n")));
    assert_eq!(read_under(&[], &format!("version: 1\ngroups:\n{groups}")).unwrap().len(), 1500);
}
