//! Whose turn it is. No clock and no I/O, so every process comes to the same answer.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use lockwork_core::{RunId, TeamId};
use lockwork_store::{Lane, Standing};

pub(crate) struct Capacity<F> {
    pub local: usize,
    pub global: usize,
    pub of_team: F,
}

struct Team<'a> {
    limit: usize,
    running: usize,
    /// By the order of admission within this decision, and before that by the store's time.
    served: (usize, Option<Timestamp>),
    /// With their places in the queue.
    waiting: VecDeque<(usize, &'a Standing)>,
}

/// The waiting runs that may start now. `queue` is oldest first.
pub(crate) fn due(queue: &[Standing], capacity: &Capacity<impl Fn(TeamId) -> usize>) -> Vec<RunId> {
    let lane = |lane| queue.iter().enumerate().filter(move |(_, it)| it.lane == lane);
    let waiting = |of| lane(of).filter(|(_, it)| !it.is_admitted).map(|(_, it)| it.run);
    let running = |of| lane(of).filter(|(_, it)| it.is_admitted).count();
    let local = waiting(Lane::Local).take(capacity.local.saturating_sub(running(Lane::Local)));
    let mut due = Vec::from_iter(waiting(Lane::Free).chain(local));

    let mut teams = BTreeMap::<TeamId, Team<'_>>::new();
    for (place, standing) in lane(Lane::Server) {
        let team = teams.entry(standing.team).or_insert_with(|| Team {
            limit: (capacity.of_team)(standing.team),
            running: 0,
            served: (0, standing.team_served_at),
            waiting: VecDeque::new(),
        });
        match standing.is_admitted {
            true => team.running += 1,
            false => team.waiting.push_back((place, standing)),
        }
    }
    for turn in 1..=capacity.global.saturating_sub(running(Lane::Server)) {
        let ready = teams.values_mut().filter(|it| it.running < it.limit && !it.waiting.is_empty());
        let Some(team) = ready.min_by_key(|it| (it.running, it.served, it.waiting[0].0)) else {
            break;
        };
        due.extend(team.waiting.pop_front().map(|(_, standing)| standing.run));
        (team.running, team.served.0) = (team.running + 1, turn);
    }
    due
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting(team: TeamId) -> Standing {
        let (run, launcher) = (RunId::random(), String::new());
        Standing {
            run,
            lane: Lane::Server,
            team,
            launcher,
            is_admitted: false,
            team_served_at: None,
        }
    }

    /// Launches and ends runs at random, and admits as the store would.
    #[test]
    fn no_limit_is_passed_no_slot_idles_and_no_team_is_passed_over_twice() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (global, per_team) = (random.usize(1..5), random.usize(1..4));
            let (teams, mut queue) = ([(); 3].map(|()| TeamId::random()), Vec::<Standing>::new());
            let (mut served, mut passed_over, mut clock) = (BTreeMap::new(), BTreeMap::new(), 0);
            for _ in 0..100 {
                match queue.iter().position(|it| it.is_admitted).filter(|_| random.u8(0..5) < 2) {
                    Some(ended) => drop(queue.remove(ended)),
                    None => queue.push(waiting(teams[random.usize(0..6).saturating_sub(3)])),
                }
                queue.iter_mut().for_each(|it| it.team_served_at = served.get(&it.team).copied());
                let count = |queue: &[Standing], team, is_admitted| {
                    queue
                        .iter()
                        .filter(|it| it.team == team && it.is_admitted == is_admitted)
                        .count()
                };
                for run in due(&queue, &Capacity { local: 0, global, of_team: |_| per_team }) {
                    let standing = queue.iter_mut().find(|it| it.run == run).unwrap();
                    let team = standing.team;
                    (standing.is_admitted, clock) = (true, clock + 1);
                    served.insert(team, Timestamp::from_second(clock).unwrap());
                    passed_over.retain(|(idle, _), _| *idle != team);
                    for idle in teams
                        .into_iter()
                        .filter(|it| count(&queue, *it, true) == 0 && count(&queue, *it, false) > 0)
                    {
                        assert!(passed_over.insert((idle, team), ()).is_none(), "seed {seed}");
                    }
                }
                let running = queue.iter().filter(|it| it.is_admitted).count();
                let could_run =
                    |team| count(&queue, team, false) > 0 && count(&queue, team, true) < per_team;
                assert!(
                    running <= global
                        && teams.iter().all(|it| count(&queue, *it, true) <= per_team)
                );
                assert!(running == global || !teams.into_iter().any(could_run), "seed {seed}");
            }
        }
    }
}
