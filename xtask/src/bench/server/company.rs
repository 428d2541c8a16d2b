//! Teams, repositories and people, made through the API.

use std::path::Path;

use lockwork_testkit::Client;
use serde_json::{Value, json};

pub const TEAMS: usize = 25;
pub const REPOSITORIES: usize = 250;
pub const PEOPLE: usize = 200;

/// Ids. Repository or person number `n` belongs to team number [`team_of`]`(n)`.
pub struct Company {
    pub teams: Vec<String>,
    pub repositories: Vec<String>,
    pub people: Vec<String>,
    pub principal: String,
    pub viewers: Vec<Viewer>,
}

pub struct Viewer {
    pub name: &'static str,
    pub client: Client,
    pub sees: Sees,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sees {
    Everything,
    /// The repositories of this many teams, from the first.
    Teams(usize),
    ThePrincipalsRuns,
}

pub fn team_of(number: usize) -> usize {
    number % TEAMS
}

impl Company {
    pub fn found(admin: &Client, url: &Path) -> Self {
        let create = |path: &str, body: Value| admin.post(path, body).data().id().to_owned();
        let sign_in =
            |path: String| admin.with_token(admin.post(&path, json!({})).data().text("/token"));
        let teams = (0..TEAMS).map(|n| create("teams", json!({"name": format!("team-{n}")})));
        let teams = Vec::from_iter(teams);
        let person = |name: String, teams: &[String]| {
            let id = create("users", json!({"name": name}));
            for team in teams {
                admin
                    .put(&format!("teams/{team}/members/{id}"), json!({"role": "ENGINEER"}))
                    .data();
            }
            id
        };
        let repositories = Vec::from_iter((0..REPOSITORIES).map(|n| {
            let (name, team) = (format!("bench/repo-{n}"), &teams[team_of(n)]);
            create("repositories", json!({"name": name, "url": url, "teamId": team}))
        }));
        let people = (0..PEOPLE).map(|n| person(format!("person-{n}"), &teams[team_of(n)..][..1]));
        let people = people.collect();

        let principals = format!("teams/{}/service-principals", teams[0]);
        let principal = create(&principals, json!({"name": "nightly", "scopes": ["runs:read"]}));
        let engineer = |name, count| {
            let id = person(format!("in-{count}-teams"), &teams[..count]);
            Viewer {
                name,
                client: sign_in(format!("tokens?userId={id}")),
                sees: Sees::Teams(count),
            }
        };
        let viewers = vec![
            Viewer { name: "an ADMIN", client: admin.clone(), sees: Sees::Everything },
            engineer("an engineer with 20 repositories", 2),
            engineer("an engineer with 200 repositories", 20),
            Viewer {
                name: "a service principal",
                client: sign_in(format!("{principals}/{principal}/tokens")),
                sees: Sees::ThePrincipalsRuns,
            },
        ];
        Self { teams, repositories, people, principal, viewers }
    }
}
