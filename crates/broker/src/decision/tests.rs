//! The resolver is a stand-in and nothing is dialled, so no packet leaves.

use super::*;
use crate::denial::Reason::{GuardedAddress, NoNetwork, NotListed, PrivateAddress};

const PUBLIC: &str = "93.184.216.34";

fn rules(mode: Mode, operator: &[&str], repository: &[&str]) -> Rules {
    let parse = |rules: &[&str]| rules.iter().map(|rule| rule.parse().unwrap()).collect();
    Rules { mode, operator: parse(operator), repository: parse(repository), ..Rules::default() }
}

/// Any name resolves to `answers`, or fails to if there are none.
async fn refusal(rules: &Rules, authority: &str, answers: &[&str]) -> Option<Reason> {
    let answers: Vec<IpAddr> = answers.iter().map(|answer| answer.parse().unwrap()).collect();
    let resolve = |_| async {
        if answers.is_empty() { Err(io::Error::other("unknown")) } else { Ok(answers) }
    };
    admit(rules, &Registries::default(), &Target::parse(authority, 443).unwrap(), resolve)
        .await
        .err()
}

async fn refusal_with_no_lookup(rules: &Rules, authority: &str) -> Option<Reason> {
    let resolve = |name| async move { panic!("{name} was resolved") };
    admit(rules, &Registries::default(), &Target::parse(authority, 443).unwrap(), resolve)
        .await
        .err()
}

#[tokio::test]
async fn only_listed_hosts_and_ports_pass_and_no_other_name_is_resolved() {
    let rules = rules(Mode::Restricted, &["a.test", "c.test:8443"], &["*.b.test"]);
    for allowed in ["a.test", "A.Test.:80", "x.b.test", "x.y.b.test", "c.test:8443"] {
        assert_eq!(refusal(&rules, allowed, &[PUBLIC]).await, None, "{allowed}");
    }
    for denied in ["x.a.test", "a.test.x", "a.test:22", "b.test", "xb.test", "c.test", PUBLIC] {
        assert_eq!(refusal_with_no_lookup(&rules, denied).await, Some(NotListed), "{denied}");
    }
}

#[tokio::test]
async fn none_overrules_every_rule() {
    let rules = rules(Mode::None, &["a.test"], &["a.test"]);
    assert_eq!(refusal_with_no_lookup(&rules, "a.test").await, Some(NoNetwork));
}

#[tokio::test]
async fn open_reaches_public_addresses_only() {
    let public = "93.184.216.34 100.128.0.1 172.32.0.1 2606:2800::1 2001:4860::1 \
        ::ffff:93.184.216.34 64:ff9b::5db8:d822 2002:5db8:d822::1";
    let private = "127.0.0.1 127.9.9.9 10.0.0.1 172.31.0.1 192.168.0.1 100.64.0.1 198.18.0.1 \
        192.0.2.1 240.0.0.1 ::1 fd12::1 fec0::1 2001:db8::1 ::ffff:127.0.0.1 ::10.0.0.1 \
        ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::5db8:d822 2002:c0a8:1::1 2001::a247:27dd";
    let guarded = "169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 0.0.0.0 224.0.0.1 \
        255.255.255.255 :: fe80::1 ff02::1 fd00:ec2::254 fd20:ce::254 ::ffff:169.254.169.254 \
        64:ff9b::169.254.169.254 2002:a9fe:a9fe::1 2001::5601:5601";
    let rules = rules(Mode::Open, &[], &[]);
    for (addresses, expected) in
        [(public, None), (private, Some(PrivateAddress)), (guarded, Some(GuardedAddress))]
    {
        for address in addresses.split_whitespace() {
            assert_eq!(
                refusal(&rules, "a.test:22", &[PUBLIC, address]).await,
                expected,
                "{address}"
            );
        }
    }
}

#[tokio::test]
async fn an_address_is_one_in_every_spelling() {
    let rules = rules(Mode::Open, &[], &[]);
    for spelling in
        ["2130706433", "0x7f000001", "0177.0.0.1", "127.1", "127.0.0.1.", "[::ffff:7f00:1]"]
    {
        let refusal = refusal_with_no_lookup(&rules, spelling).await;
        assert_eq!(refusal, Some(PrivateAddress), "{spelling}");
    }
}

#[tokio::test]
async fn a_private_address_takes_the_operators_exact_word() {
    for mode in [Mode::Restricted, Mode::Open] {
        let rules = rules(mode, &["a.test", "*.b.test"], &["c.test", "10.0.0.1", "a.test:22"]);
        assert_eq!(refusal(&rules, "a.test", &["10.0.0.1"]).await, None);
        for denied in ["x.b.test", "c.test", "10.0.0.1", "a.test:22"] {
            let refusal = refusal(&rules, denied, &["10.0.0.1"]).await;
            assert_eq!(refusal, Some(PrivateAddress), "{denied}");
        }
    }
}

#[tokio::test]
async fn a_metadata_address_takes_the_operators_literal() {
    let metadata = "169.254.169.254";
    let by_name = rules(Mode::Open, &["a.test"], &[metadata]);
    assert_eq!(refusal(&by_name, "a.test", &[metadata]).await, Some(GuardedAddress));
    assert_eq!(refusal_with_no_lookup(&by_name, metadata).await, Some(GuardedAddress));
    let by_literal = rules(Mode::Restricted, &[metadata], &[]);
    assert_eq!(refusal_with_no_lookup(&by_literal, metadata).await, None);
}

#[tokio::test]
async fn a_name_that_only_a_proxy_could_resolve_is_private_if_it_looks_local() {
    let rules = rules(Mode::Open, &["wiki.internal"], &[]);
    for allowed in ["a.test", "wiki.internal"] {
        assert_eq!(refusal(&rules, allowed, &[]).await, None, "{allowed}");
    }
    for denied in ["intranet", "metadata.internal", "a.localhost"] {
        assert_eq!(refusal(&rules, denied, &[]).await, Some(PrivateAddress), "{denied}");
    }
}

#[tokio::test]
async fn a_name_that_cannot_be_checked_goes_to_the_hosts_proxy_only_at_the_operators_word() {
    let rules = rules(Mode::Open, &["*.mine.test"], &["theirs.test"]);
    for (name, is_passed_on) in [("a.mine.test", true), ("theirs.test", false), ("any.test", false)]
    {
        let unknown = |_| async { Err(io::Error::other("unknown")) };
        let admitted =
            admit(&rules, &Registries::default(), &Target::parse(name, 443).unwrap(), unknown)
                .await
                .unwrap();
        assert_eq!(admitted.for_proxy().is_ok(), is_passed_on, "{name}");
    }
}

/// The operator's settings name `mirror.test`.
async fn access(rules: &Rules, authority: &str, answer: &str) -> Result<Access, Reason> {
    let mut registries = Registries::default();
    registries.add(&"https://mirror.test/".parse().unwrap(), None);
    let resolve = |_| async { answer.parse().map(|it| vec![it]).map_err(io::Error::other) };
    let admitted =
        admit(rules, &registries, &Target::parse(authority, 443).unwrap(), resolve).await?;
    assert!(admitted.for_proxy().is_ok());
    Ok(admitted.access())
}

fn after_set_up(rules: Rules) -> Rules {
    let reached = ["a.test", "mirror.test"].map(|host| host.parse().unwrap());
    Rules { set_up: SetUp::Reached(reached.into()), ..rules }
}

#[tokio::test]
async fn set_up_reaches_any_public_host_and_only_reads_a_registry() {
    let registries = vec!["*.cache.test".parse().unwrap()];
    let rules = Rules { set_up: SetUp::Running, registries, ..Rules::default() };
    for (host, answer, expected) in [
        ("a.test:8443", PUBLIC, Ok(Access::Full)),
        ("a.test", "10.0.0.1", Err(PrivateAddress)),
        ("a.test", "unresolved", Ok(Access::Full)),
        ("wiki.internal", "unresolved", Err(PrivateAddress)),
        ("a.cache.test", "10.0.0.1", Ok(Access::ReadOnly)),
        ("a.cache.test", "169.254.169.254", Err(GuardedAddress)),
        ("mirror.test", PUBLIC, Ok(Access::ReadOnly)),
        ("mirror.test", "10.0.0.1", Ok(Access::ReadOnly)),
        ("mirror.test", "unresolved", Ok(Access::ReadOnly)),
        ("mirror.test:8443", "10.0.0.1", Err(PrivateAddress)),
        ("mirror.test", "169.254.169.254", Err(GuardedAddress)),
    ] {
        assert_eq!(access(&rules, host, answer).await, expected, "{host} at {answer}");
    }
    let closed = Rules { mode: Mode::None, ..rules };
    assert_eq!(refusal_with_no_lookup(&closed, "a.test").await, Some(NoNetwork));
}

#[tokio::test]
async fn an_agent_only_reads_what_set_up_reached() {
    assert_eq!(access(&Rules::default(), "mirror.test", PUBLIC).await, Err(NotListed));
    let rules = after_set_up(Rules::default());
    assert_eq!(access(&rules, "a.test", PUBLIC).await, Ok(Access::ReadOnly));
    assert_eq!(access(&rules, "a.test", "10.0.0.1").await, Err(PrivateAddress));
    assert_eq!(access(&rules, "a.test", "unresolved").await, Ok(Access::ReadOnly));
    assert_eq!(access(&rules, "mirror.test", "10.0.0.1").await, Ok(Access::ReadOnly));
    assert_eq!(refusal_with_no_lookup(&rules, "b.test").await, Some(NotListed));
}

#[tokio::test]
async fn a_repository_allows_uploads_to_a_learned_host_only_if_it_is_public() {
    let mirror = ["mirror.test"];
    for (rules, if_private) in [
        (rules(Mode::Restricted, &mirror, &[]), Access::Full),
        (rules(Mode::Restricted, &[], &mirror), Access::ReadOnly),
        (rules(Mode::Open, &[], &[]), Access::ReadOnly),
    ] {
        let rules = after_set_up(rules);
        assert_eq!(access(&rules, "mirror.test", PUBLIC).await, Ok(Access::Full));
        for answer in ["10.0.0.1", "unresolved"] {
            assert_eq!(access(&rules, "mirror.test", answer).await, Ok(if_private), "{answer}");
        }
    }
}
