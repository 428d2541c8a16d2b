//! What a repository that no ADMIN registered must not get from the server, or from other tenants.

use std::fs;

use lockwork_testkit::{Client, Registry, RunView, Script};
use serde_json::{Value, json};

use super::company::{Company, SHOP, answering};
use crate::world;

/// A company whose server is signed in to a forge, which is a package registry too.
struct Forged {
    lead: Client,
    company: Company,
    forge: Registry,
}

impl Forged {
    fn new(script: Script) -> Self {
        let (forge, world) = (Registry::start("localhost"), world(script));
        let home = world.path("user");
        forge.configure(&home);
        fs::write(home.join(".gitconfig"), "[credential]\nhelper = store").unwrap();
        let stored = format!("https://me:{}@{}\n", Registry::TOKEN, forge.host);
        fs::write(home.join(".git-credentials"), stored).unwrap();
        let company = Company::within(world.with_env("GIT_SSL_CAINFO", home.join("ca.pem")));
        let hosts = json!({"github.repositoryHosts": [forge.host]});
        company.admin.put("admin/platform-settings", hosts).data();
        Self { lead: company.person("lead", "default", "LEAD"), company, forge }
    }

    fn url(&self, login: &str, path: &str) -> String {
        format!("https://{login}{}/{path}", self.forge.host)
    }

    /// A run on a repository that `who` has just registered as `name`.
    fn run_on(&self, who: &Client, name: &str, url: &str) -> RunView {
        who.post("repositories", json!({"name": name, "url": url})).data();
        who.wait(&who.launch(name, json!({})).run_id())
    }
}

#[test]
fn it_never_gets_the_servers_own_git_credentials() {
    let it = Forged::new(answering(2));
    let ended = |who, name, login: &str| it.run_on(who, name, &it.url(login, "private.git"));

    assert_eq!(ended(&it.company.admin, "vouched", "")["status"], "succeeded");
    let asked = it.forge.seen().len();
    assert_eq!(ended(&it.lead, "borrowed", "")["error"]["code"], "REPO_UNREACHABLE");
    assert!(it.forge.seen()[asked..].iter().all(|request| !request.has_token));
    assert_eq!(ended(&it.lead, "named", "me@")["error"]["code"], "REPO_UNREACHABLE");
    assert_eq!(ended(&it.lead, "own", &format!("me:{}@", Registry::TOKEN))["status"], "succeeded");
}

#[test]
fn its_url_stays_a_url() {
    let it = Forged::new(Script::new());
    let url = it.url("x:y@", "private.git/.helper=!expr${IFS}4200${IFS}+${IFS}42;exit;/r.git");

    let run = it.run_on(&it.lead, "odd", &url);

    assert!(run.text("/error/message").contains("Authentication failed"), "{run:?}");
    assert!(!run.text("/error/message").contains("line: 4242"));
}

#[test]
fn it_cannot_read_what_was_fetched_for_another_by_taking_its_url() {
    let it = Forged::new(answering(2));
    it.run_on(&it.company.admin, "theirs", &it.url("", "private.git"));
    let fork = it.run_on(&it.lead, "fork", &it.url("", "library.git"));
    it.lead.call("PATCH", "repositories/fork", json!({"url": it.url("", "private.git")})).data();

    let again = format!("agent-runs/{}/rerun", fork.request());
    let run = it.lead.wait(&it.lead.post(&again, json!({"continue": true})).run_id());

    assert_eq!(run["error"]["code"], "REPO_UNREACHABLE");
}

#[test]
fn it_gets_the_servers_registries_only_where_they_are_shared() {
    let script = (0..2).fold(Script::new(), |it, _| it.bash("cat ~/.npmrc").says("Done."));
    let it = Forged::new(script);
    it.lead.post("repositories", json!({"name": "own", "url": it.url("", "library.git")})).data();
    let is_told = || {
        let run = it.lead.launch("own", json!({"allowHosts": ["docs.example.test"]})).run_id();
        json!(it.lead.events(&run)).to_string().contains(&format!("{}/npm", it.forge.host))
    };

    assert!(!is_told());
    it.company.set("teamId=default", "shareRegistries", true);
    assert!(is_told());
}

#[test]
fn a_set_up_that_an_admins_hosts_served_is_not_shared_with_others() {
    let company = Company::new(answering(3));
    company.world.origin().write(".lockwork.yml", "setup: 'true'").commit("Set up");
    let person = company.person("ann", "default", "ENGINEER");
    let is_cached = |who: &Client| {
        let run = who.launch(SHOP, json!({"allowHosts": ["localhost:1"]})).run_id();
        who.wait(&run)["result"]["setup"]["cached"] == true
    };

    assert_eq!([&company.admin, &person, &person].map(is_cached), [false, false, true]);
}

#[test]
fn a_guests_rerun_leaves_the_owners_work_waiting_for_them() {
    let company = Company::new(Script::new().writes("a", "a").says("Done.").says("Done."));
    company.team("guests", "default");
    company.share("guests", json!({"canLaunch": true}));
    let guest = company.person("guest", "guests", "ENGINEER");
    let first = company.admin.wait(&company.admin.launch(SHOP, json!({})).run_id());

    let again = guest.post(&format!("agent-runs/{}/rerun", first.request()), Value::Null);

    assert_eq!(guest.wait(&again.run_id())["status"], "succeeded");
    assert_eq!(company.admin.wait(first.id())["needsUser"], true);
}
