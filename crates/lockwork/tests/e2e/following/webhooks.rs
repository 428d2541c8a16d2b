//! Webhooks that are forged, replayed, late or untrue.

use lockwork_testkit::{Stage, Who, on_every_forge};

use super::rig::{By, Rig, opening, then_writing};
use crate::server::callbacks::receiver::{Call, Receiver};

on_every_forge!(none_does_harm_and_only_a_signed_one_is_taken);

fn none_does_harm_and_only_a_signed_one_is_taken(forge: &dyn Stage) {
    let mut pull = Rig::new(forge, By::Polling, "", then_writing(opening(), "b", "b")).open();
    pull.rig.restart(&["--debounce", "0"], || {});
    let caught = catch(&pull.rig, |rig| {
        pull.comment(Who::Reviewer, "/lockwork fix it");
        rig.forge.set_open(pull.number, false);
        rig.forge.set_open(pull.number, true);
        pull.comment(Who::Reviewer, "The last");
    });
    let send = |call: &Sent, body: &str| {
        let anyone = pull.rig.server.client(None);
        let client =
            call.headers.iter().fold(anyone, |it, (name, value)| it.with_header(name, value));
        client.send("POST", "webhooks/forge", body.as_bytes())
    };

    for call in caught.iter().rev().chain(&caught) {
        assert_eq!(send(call, &call.body).status, 204);
    }
    pull.answer(1);
    caught.iter().rev().for_each(|call| drop(send(call, &call.body)));
    pull.wait_for("comments", 3);
    assert_eq!((pull.rig.runs().len(), pull.record()["state"].as_str()), (2, Some("open")));

    let call = &caught[0];
    let unsigned = call
        .headers
        .iter()
        .filter(|(name, _)| !name.contains("signature") && !name.contains("token"));
    send(&Sent { headers: unsigned.cloned().collect(), body: String::new() }, &call.body)
        .is_refused(403, "FORBIDDEN");
    send(call, &call.body.replace("owner/shop", "owner/other")).is_refused(403, "FORBIDDEN");
    send(call, "[").is_refused(403, "FORBIDDEN");
    pull.rig.admin.post("repositories/shop/webhook", serde_json::json!({})).data();
    send(call, &call.body).is_refused(403, "FORBIDDEN");
}

struct Sent {
    headers: Vec<(String, String)>,
    body: String,
}

/// The webhooks that `events` cause, up to one that holds `The last`.
fn catch(rig: &Rig<'_>, events: impl FnOnce(&Rig<'_>)) -> Vec<Sent> {
    let receiver = Receiver::start();
    rig.forge.send_webhooks(&receiver.origin, &rig.secret);
    let catcher = std::thread::spawn(move || {
        let mut caught = Vec::<Sent>::new();
        while !caught.iter().any(|it| it.body.contains("The last")) {
            let Call { headers, body, .. } =
                receiver.next().answer("204 No Content\r\nConnection: close");
            let own = headers
                .into_iter()
                .filter(|(name, _)| name.starts_with("x-") || name.starts_with("webhook-"));
            caught.push(Sent { headers: own.collect(), body });
        }
        caught
    });
    events(rig);
    catcher.join().unwrap()
}
