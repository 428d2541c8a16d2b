//! Without a server: `--repo org/name`, what `doctor` says of forges, and a webhook's URL.

use lockwork_testkit::{Script, Stage, StandIn, Who, World};

use crate::{doing, world};

#[test]
fn a_private_repository_is_fetched_and_pushed_by_its_name_with_the_forges_token() {
    let gitlab = StandIn::gitlab();
    let world = world(doing("touch a")).with_forge(&gitlab);
    let url = gitlab.host(world.origin());

    let run = world.run(["Go", "--repo", "owner/shop", "--deliver", "branch"]).succeeds();

    assert!(gitlab.repo().branches().contains(&run.branch().to_owned()));
    assert!(!run.to_string().contains(&gitlab.token(Who::Owner)));

    let github = StandIn::github();
    let mut world = world.with_forge(&github);
    let refusal = world.run(["Go", "--repo", "owner/shop"]).fails_with("INVALID_REQUEST");
    assert!(refusal.text("/error/hint").contains(&url));

    world.origin().write("owner/shop/file", "").commit("Add a folder");
    let run =
        world.script(doing("ls owner/shop > b")).run(["Go", "--repo", "owner/shop"]).succeeds();
    assert!(run.text("/result/diff").contains("+file"));
}

#[test]
fn doctor_says_which_forges_have_a_token_and_asks_none_of_them() {
    let gitlab = StandIn::gitlab();
    let (world, site) = (world(Script::new()).with_forge(&gitlab), gitlab.site());
    gitlab.host(world.origin());
    let said = |world: &World| {
        let text = world.lockwork(["doctor", "--offline"]).exits(0).stdout;
        text[text.find("  forge  ").unwrap() - 4..]
            .split("\n\n")
            .next()
            .unwrap()
            .replace(&site, "SITE")
    };

    assert_eq!(said(&world), "ok    forge      a token for SITE; `origin` is SITE/owner/shop");
    let world = world.with_env("GITLAB_TOKEN", "");
    assert!(said(&world).starts_with("warn") && said(&world).ends_with("fix: set GITLAB_TOKEN"));
    let world = world.with_env("GITLAB_URL", "");
    assert!(said(&world).ends_with("`origin` is on no known forge"));
    assert!(said(&world.with_env("GITEA_URL", "ftp://a")).contains("GITEA_URL is not the URL"));
    assert!(gitlab.calls().is_empty());
}

#[test]
fn a_webhooks_url_is_beneath_the_public_one_also_where_no_server_is_asked() {
    let world = world(Script::new()).with_env("LOCKWORK_PUBLIC_URL", "https://tools.test/agents/");
    world.lockwork(["repos", "add", "shop", "."]).exits(0);

    let webhook = world.lockwork(["repos", "webhook", "shop", "--json"]).succeeds();

    assert_eq!(webhook["url"], "https://tools.test/agents/api/v1/webhooks/forge");
}
