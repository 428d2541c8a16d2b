//! Linked accounts, personal credentials, the access gate and who may deliver.

use lockwork_testkit::{
    Answer, Client, Gitea, On, Purpose, Ran, RunView, Script, Stage, Who, on_every_forge, or_skip,
};
use serde_json::{Value, json};

use super::cli::Shell;
use super::company::{Company, column};
use crate::identity::delivering;
use crate::world;

const REPO: &str = "owner/shop";
const DENIED: &str = "REPO_ACCESS_DENIED";

/// A company that has registered Gitea's repository, with its owner's token.
struct Hosted {
    company: Company,
    gitea: Gitea,
}

impl Hosted {
    fn new(script: Script) -> Option<Self> {
        Self::polling("0", script)
    }

    fn polling(seconds: &str, script: Script) -> Option<Self> {
        let gitea = or_skip(Gitea::start())?;
        Some(Self { company: hosting(&gitea, seconds, script), gitea })
    }

    fn person(&self, name: &str) -> Client {
        self.company.person(name, "default", "ENGINEER")
    }

    fn linked(&self, who: Who) -> Client {
        let person = self.person(who.login());
        self.link(&person, &self.gitea.token(who)).data();
        person
    }

    fn link(&self, person: &Client, token: &str) -> Answer {
        person.put("forge-accounts", json!({"site": self.gitea.url, "token": token}))
    }

    fn set(&self, settings: Value) {
        self.company.admin.put("admin/platform-settings", settings).data();
    }

    fn allow_credentials(&self) {
        self.set(allowing_credentials(&self.gitea));
    }

    fn shell(&self, client: &Client) -> Shell<'_> {
        Shell { world: &self.company.world, client: Some(client.clone()) }
    }

    fn take_away(&self, who: Who) {
        self.gitea.call(
            "DELETE",
            &format!("repos/{REPO}/collaborators/{}", who.login()),
            Value::Null,
        );
    }

    #[track_caller]
    fn succeeds(&self, launched: Answer) -> RunView {
        let run = self.company.admin.wait(&launched.run_id());
        assert_eq!(run["status"], "succeeded", "{}", run["error"]);
        run
    }
}

fn hosting(forge: &dyn Stage, poll: &str, script: Script) -> Company {
    let world = world(script).with_env(&format!("{}_URL", forge.prefix()), forge.site());
    forge.host(world.origin());
    let server = world.serve_with(["--drain", "0", "--poll", poll, "--debounce", "0"]);
    let company = Company::served(server, world);
    company
        .admin
        .post("repositories", json!({"name": REPO, "url": forge.git_url(Who::Owner)}))
        .data();
    company
}

fn allowing_credentials(forge: &dyn Stage) -> Value {
    let host = forge.site().replace("http://", "");
    json!({"github.userCredentialsEnabled": true, "github.userCredentialHosts": [host]})
}

fn deliver(who: &Client, how: &str) -> Answer {
    who.launch(REPO, json!({"deliver": how, "queue": true}))
}

fn save(who: &Client, token: &str) -> Answer {
    who.put("repositories/owner%2Fshop/credential", json!({"token": token}))
}

/// The command that a refusal's hint ends with.
fn advised(refusal: &Answer) -> String {
    let hint = RunView(refusal.json()).text("/error/hint").to_owned();
    hint.rsplit_once(": lockwork ").expect(&hint).1.to_owned()
}

#[test]
fn an_account_is_linked_by_its_token_or_by_an_admin_and_has_one_user() {
    let Some(it) = Hosted::new(Script::new()) else { return };
    let (first, second, site) = (it.person("first"), it.person("second"), &it.gitea.url);
    let (token, admin) = (it.gitea.token(Who::Reviewer), it.shell(&it.company.admin));

    let piped = format!("\u{feff}{token}\r\n");
    let linked = it.shell(&first).pipes(piped.as_bytes(), &format!("accounts link {site}/ --json"));

    assert_eq!(*linked.succeeds(), json!({"site": site, "login": "reviewer"}));
    it.link(&second, &token).is_refused(409, "ALREADY_EXISTS");
    it.link(&second, "not-a-token").is_refused(403, DENIED);
    it.link(&second, "two words").is_refused(400, "INVALID_REQUEST");
    let unknown = json!({"site": format!("{site}/elsewhere"), "token": token});
    second.put("forge-accounts", unknown).is_refused(422, "FORGE_NOT_CONFIGURED");
    second
        .put("forge-accounts", json!({"site": site, "login": "owner"}))
        .is_refused(403, "FORBIDDEN");

    let stated = format!("accounts link {site} --login @REVIEWER --user second --json");
    admin.types(&stated).fails_with("ALREADY_EXISTS");
    admin.types(&format!("accounts unlink {site} --user first --json")).succeeds();
    admin.types(&stated).succeeds();
    let listed = |who| column(&it.shell(who).types("accounts list --json").succeeds(), "login");
    assert_eq!((listed(&first), listed(&second)), (vec![], vec!["REVIEWER".to_owned()]));
    assert_eq!(it.company.audited("user.link").len(), 2);
}

#[test]
fn a_saved_token_must_push_stays_secret_and_acts_only_in_its_owners_runs() {
    let Some(it) = Hosted::new(delivering(3)) else { return };
    let (reviewer, token) = (it.linked(Who::Reviewer), it.gitea.token(Who::Reviewer));
    save(&reviewer, &token).is_refused(403, "NOT_ALLOWED_HERE");
    it.set(json!({"github.userCredentialsEnabled": true}));
    save(&reviewer, &token).is_refused(422, "REPO_HOST_NOT_ALLOWED");
    it.allow_credentials();
    for cannot_push in [it.gitea.read_only_token(), it.gitea.token(Who::Stranger)] {
        save(&reviewer, &cannot_push).is_refused(403, DENIED);
    }

    let saved = it.shell(&reviewer).pipes(token.as_bytes(), "credentials save owner/shop").exits(0);
    let own = it.succeeds(deliver(&reviewer, "draft_pr"));
    it.succeeds(deliver(&it.company.admin, "draft_pr"));
    it.set(json!({"github.userCredentialsEnabled": false}));
    it.succeeds(deliver(&reviewer, "draft_pr"));

    let authors = Vec::from_iter(it.gitea.pulls().into_iter().map(|pull| pull.author));
    assert_eq!(authors, ["reviewer", "owner", "owner"]);
    let stored = ["server.log", "home/store/lockwork.db", "home/store/lockwork.db-wal"]
        .map(|file| std::fs::read(it.company.world.path(file)).unwrap())
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let answered = ["credentials?userId=reviewer", "admin/audit-log"]
        .map(|path| it.company.admin.get(path).text);
    assert!(
        !stored
            .iter()
            .chain(&answered)
            .chain([&saved.stdout, &own.to_string()])
            .any(|text| text.contains(&token))
    );
    it.shell(&reviewer).types("credentials remove owner/shop --json").succeeds();
    assert_eq!(*it.shell(&reviewer).types("credentials list --json").succeeds(), json!([]));
}

#[test]
fn a_saved_token_is_enough_to_fetch_with_and_ends_with_the_url_or_the_membership() {
    let Some(it) = Hosted::new(delivering(1)) else { return };
    let (reviewer, token) = (it.linked(Who::Reviewer), it.gitea.token(Who::Reviewer));
    let move_to = |path: &str| {
        let url = format!("{}/{path}", it.gitea.url);
        it.company.patch("repositories/owner%2Fshop", json!({"url": url}));
    };
    let saved = || reviewer.get("credentials").data().as_array().unwrap().len();
    it.allow_credentials();
    save(&reviewer, &token).data();

    move_to("owner/shop.git");
    it.succeeds(deliver(&reviewer, "branch"));

    move_to("owner/other.git");
    move_to("owner/shop.git");
    assert_eq!(saved(), 0);
    save(&reviewer, &token).data();
    it.company.admin.call("DELETE", "teams/default/members/reviewer", Value::Null).data();
    it.company.admin.put("teams/default/members/reviewer", Value::Null).data();
    assert_eq!(saved(), 0);
}

on_every_forge!(a_token_that_cannot_push_stops_a_draft_before_any_model_call);
on_every_forge!(only_a_writer_delivers_and_their_draft_is_their_own);

fn a_token_that_cannot_push_stops_a_draft_before_any_model_call(forge: &dyn Stage) {
    let world = world(Script::new()).with_env(&format!("{}_URL", forge.prefix()), forge.site());
    forge.host(world.origin());

    for token in [forge.read_only_token(), forge.token(Who::Stranger)] {
        let mut run = world.command(["run", "Go", "--deliver", "draft_pr", "--json"]);
        run.env(format!("{}_TOKEN", forge.prefix()), token);
        Ran::from(run.output().unwrap()).fails_with(DENIED);
    }

    assert!(world.model().requests().is_empty());
}

fn only_a_writer_delivers_and_their_draft_is_their_own(forge: &dyn Stage) {
    let company = hosting(forge, "0", delivering(1));
    let [writer, reader] = [Who::Reviewer, Who::Stranger].map(|who| {
        let person = company.person(who.login(), "default", "ENGINEER");
        person
            .put("forge-accounts", json!({"site": forge.site(), "token": forge.token(who)}))
            .data();
        person
    });
    company.admin.put("admin/platform-settings", allowing_credentials(forge)).data();
    save(&writer, &forge.token(Who::Reviewer)).data();

    deliver(&reader, "draft_pr").is_refused(403, DENIED);
    writer.wait(&deliver(&writer, "draft_pr").run_id());

    assert_eq!(Vec::from_iter(forge.pulls().into_iter().map(|it| it.author)), ["reviewer"]);
}

#[test]
fn the_access_gate_hides_what_the_forge_hides_and_asks_at_every_launch() {
    let Some(it) = Hosted::new(super::company::answering(4)) else { return };
    let (writer, reader) = (it.linked(Who::Reviewer), it.linked(Who::Stranger));
    let (unlinked, admin) = (it.company.person("unlinked", "default", "LEAD"), &it.company.admin);
    let launch = |who: &Client| who.launch(REPO, json!({}));

    it.set(json!({"repoAccess.mode": "advisory"}));
    let run = it.succeeds(launch(&unlinked));
    let sees = |who: &Client| {
        let is_listed = column(&who.get("repositories").data(), "name").contains(&REPO.to_owned());
        assert_eq!(who.get(&format!("workflow-runs/{}", run.id())).status == 200, is_listed);
        assert_eq!(who.get("workflow-runs").text.contains(run.id()), is_listed);
        is_listed
    };
    assert!(sees(&unlinked));

    it.shell(admin).types("config set repoaccess.mode Enforce --team default").exits(0);
    assert_eq!([&writer, &reader, &unlinked, admin].map(sees), [true, true, false, true]);
    launch(&reader).is_refused(403, DENIED);
    assert_eq!(advised(&launch(&unlinked)), format!("accounts link {}", it.gitea.url));
    let principal = json!({"name": "ci", "scopes": ["runs:agent"], "connectionIds": [REPO]});
    unlinked.post("teams/default/service-principals", principal).is_refused(403, DENIED);
    it.succeeds(launch(admin));
    it.succeeds(launch(&writer));
    it.succeeds(unlinked.launch(&it.company.shop, json!({})));

    it.take_away(Who::Reviewer);
    assert!(sees(&writer), "the forge was asked for a list");
    launch(&writer).is_refused(403, DENIED);
    assert!(!sees(&writer));
    it.link(&unlinked, &it.gitea.token(Who::Bot)).data();
    assert!(sees(&unlinked));

    let Hosted { company, gitea } = it;
    drop(gitea);
    launch(&unlinked).is_refused(403, DENIED);
    assert!(sees(&unlinked));
    let log = company.world.path("server.log");
    drop(company.server);
    assert!(std::fs::read_to_string(log).unwrap().contains("the access gate would refuse"));
}

#[test]
fn a_linked_person_delivers_only_while_they_may_push_and_gains_nothing_by_unlinking() {
    let Some(it) = Hosted::new(delivering(1).hangs()) else { return };
    let (writer, reader, admin) =
        (it.linked(Who::Reviewer), it.person("reader"), &it.company.admin);
    let grant = || admin.put("repositories/owner%2Fshop/grants/users/reader", Value::Null);
    grant().data();
    it.link(&reader, &it.gitea.token(Who::Stranger)).data();

    let run = it.succeeds(deliver(&writer, "branch"));
    deliver(&reader, "branch").is_refused(403, DENIED);
    reader
        .post(&format!("workflow-runs/{}/publish", run.id()), Value::Null)
        .is_refused(403, DENIED);
    grant().is_refused(400, "INVALID_REQUEST");
    it.shell(&reader).types(&format!("accounts unlink {}", it.gitea.url)).exits(0);
    deliver(&reader, "branch").is_refused(403, "FORBIDDEN");

    it.company.set("", "agentRunMaxConcurrentPerTeam", 1);
    let ahead = admin.launch(REPO, json!({})).run_id();
    it.company.world.model().wait_for_request(4);
    let waiting = deliver(&writer, "draft_pr").run_id();
    it.take_away(Who::Reviewer);
    it.company.cancel(&ahead);
    assert_eq!(admin.wait(&waiting)["error"]["code"], DENIED);
    assert_eq!(it.company.world.model().requests_for(Purpose::Agent).len(), 3);
}

#[test]
fn anyone_else_delivers_with_the_grant_that_the_refusal_names() {
    let Some(it) = Hosted::new(delivering(2)) else { return };
    let lead = it.company.person("lead", "default", "LEAD");
    let principal = it.company.principal("ci", "default", json!({"connectionIds": [REPO]}));

    for who in [&lead, &principal] {
        let refusal = deliver(who, "branch");
        refusal.is_refused(403, "FORBIDDEN");
        let command = format!("{} --json", advised(&refusal));
        it.shell(&lead).types(&command).fails_with("FORBIDDEN");
        it.shell(&it.company.admin).types(&command).succeeds();
        it.succeeds(deliver(who, "branch"));
        it.shell(&lead).types(&command.replace("grant", "revoke")).succeeds();
        deliver(who, "branch").is_refused(403, "FORBIDDEN");
    }

    let audited =
        ["repository.grant", "repository.revoke"].map(|action| it.company.audited(action).len());
    assert_eq!(audited, [2, 2]);
}

#[test]
fn a_lead_lends_only_the_credential_that_they_brought() {
    let company = Company::new(Script::new());
    let [lead, other] = ["lead", "other"].map(|name| company.person(name, "default", "LEAD"));
    let url = json!({"url": "https://github.com/acme/shop.git"});
    let grant = |who: &Client| {
        who.put(&format!("repositories/{}/grants/users/other", company.shop), Value::Null)
    };
    let holders =
        || column(&lead.get(&format!("repositories/{}/grants", company.shop)).data(), "name");
    let path = format!("repositories/{}", company.shop);

    lead.call("PATCH", &path, url.clone()).data();
    grant(&other).is_refused(403, "FORBIDDEN");
    grant(&lead).data();
    lead.call("PATCH", &path, url.clone()).data();
    assert_eq!(holders(), ["other"]);

    company.patch(&path, url);
    assert!(holders().is_empty());
    grant(&lead).is_refused(403, "FORBIDDEN");
}

#[test]
fn what_is_asked_on_the_forge_is_not_done_in_the_launchers_name_nor_on_their_rights() {
    let Some(it) = Hosted::polling("0.1", delivering(3).hangs()) else { return };
    let (launcher, admin) = (it.linked(Who::Reviewer), &it.company.admin);
    let is_named_in = |run: &RunView| {
        let commit = it.gitea.read(&format!("git/commits/{}", run.text("/result/headSha")));
        commit["commit"]["author"]["email"] == "reviewer@example.test"
    };
    let run_of_request = |number| {
        it.company.world.model().wait_for_request(number);
        let run = admin.wait(admin.get("workflow-runs").data().text("/0/id"));
        assert_eq!(run["status"], "succeeded", "{}", run["error"]);
        run
    };
    it.allow_credentials();
    save(&launcher, &it.gitea.token(Who::Reviewer)).data();
    it.set(json!({"git.launcherAttribution": "author"}));
    it.company.patch("users/reviewer", json!({"verifiedEmail": "reviewer@example.test"}));
    assert!(is_named_in(&it.succeeds(deliver(&launcher, "draft_pr"))));

    // Neither their account nor their token is of any use from here on.
    it.take_away(Who::Reviewer);
    it.gitea.comment(Who::Owner, On::Pull(1), "/lockwork fix the name");
    let round = run_of_request(4);
    assert_eq!(round["launchedBy"]["id"], launcher.get("me").data()["id"]);
    assert!(!is_named_in(&round));
    let publish = format!("workflow-runs/{}/publish", round.id());
    launcher.post(&publish, json!({"deliver": "draft_pr"})).is_refused(403, DENIED);

    let issue = it.gitea.open_issue(Who::Owner, "A name", "It is wrong.");
    it.gitea.comment(Who::Owner, On::Issue(issue), "/lockwork mend it");
    let (started, other) = (run_of_request(7), it.person("other"));
    let rerun =
        || other.post(&format!("agent-runs/{}/rerun", started.request()), json!({"queue": true}));
    rerun().is_refused(403, "FORBIDDEN");
    let grant = "repositories/owner%2Fshop/grants/users/other";
    admin.put(grant, Value::Null).data();
    it.company.set("", "agentRunMaxConcurrentPerTeam", 1);
    let ahead = admin.launch(REPO, json!({})).run_id();
    let waiting = rerun().run_id();
    admin.call("DELETE", grant, Value::Null).data();
    it.company.cancel(&ahead);
    assert_eq!(admin.wait(&waiting)["error"]["code"], "FORBIDDEN");
}

#[test]
fn an_admitted_path_mentions_nobody_and_closes_nothing() {
    let script = crate::doing("printf '\\0' | tee @reviewer > 'fixes #1'");
    let Some(it) = Hosted::new(script) else { return };
    let admin = &it.company.admin;
    let kept = it.succeeds(admin.launch(REPO, json!({})));

    let publish = json!({"deliver": "draft_pr", "admit": ["@reviewer", "fixes #1"]});
    let run = it.succeeds(admin.post(&format!("workflow-runs/{}/publish", kept.id()), publish));

    let commit = RunView(it.gitea.read(&format!("git/commits/{}", run.text("/result/headSha"))));
    let message = commit.text("/commit/message");
    assert!(
        message.ends_with("Lockwork-Admitted: `@reviewer`\nLockwork-Admitted: fixes (#1)\n"),
        "{message}"
    );
}

#[test]
fn someone_whose_team_gitea_hides_from_the_token_is_told_what_mends_that() {
    let Some(it) = Hosted::new(super::company::answering(1)) else { return };
    let (gitea, person) = (&it.gitea, it.linked(Who::Reviewer));
    gitea.call("POST", "orgs", json!({"username": "acme"}));
    gitea.call(
        "POST",
        "orgs/acme/repos",
        json!({"name": "shop", "private": true, "auto_init": true}),
    );
    gitea.call("PUT", "repos/acme/shop/collaborators/robot", json!({"permission": "write"}));
    let [writers, _] = ["write", "read"].map(|may| {
        let units = json!({"repo.code": may, "repo.pulls": may});
        let team = json!({"name": may, "includes_all_repositories": true, "units_map": units});
        gitea.call("POST", "orgs/acme/teams", team)["id"].take()
    });
    let join = |login| gitea.call("PUT", &format!("teams/{writers}/members/{login}"), Value::Null);
    join("reviewer");
    let url = gitea.git_url(Who::Bot).replace(REPO, "acme/shop");
    it.company.patch("repositories/owner%2Fshop", json!({"url": url}));
    it.set(json!({"repoAccess.mode": "enforce"}));

    let refusal = person.launch(REPO, json!({}));

    refusal.is_refused(403, DENIED);
    assert!(refusal.text.contains("put Lockwork's account in each team"), "{}", refusal.text);
    join("robot");
    it.succeeds(person.launch(REPO, json!({})));
}
