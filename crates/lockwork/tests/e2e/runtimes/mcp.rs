//! The reference server's tools, from each runtime.

use lockwork_testkit::{Script, fake_token, or_skip};
use serde_json::json;

use super::Driven;
use crate::mcp::with_everything;

on_every_runtime!(a_call_is_relayed_and_logged_and_one_with_a_secret_is_not_sent);

fn a_call_is_relayed_and_logged_and_one_with_a_secret_is_not_sent(runtime: &'static str) {
    let script = Script::new()
        .calls("mcp_get_sum", json!({"a": 19, "b": 23}))
        .calls("mcp_echo", json!({"message": fake_token()}))
        .says("Done.");
    let Some((world, flags)) = or_skip(with_everything(Driven::by(runtime, script).world)) else {
        return;
    };
    let it = Driven { world, runtime };

    let run = it.run(&[vec!["Go"], flags].concat()).succeeds();

    let told = it.world.tool_results();
    assert!(told[0].text.contains("is 42") && !told[1].text.contains("Echo"), "{told:?}");
    let (calls, results) = (it.events(&run, "tool.call"), it.events(&run, "tool.result"));
    assert_eq!(Vec::from_iter(calls.iter().map(|it| &it["tool"])), ["mcp_get_sum", "mcp_echo"]);
    assert_eq!(Vec::from_iter(results.iter().map(|it| &it["ok"])), [true, false]);
    it.assert_metered(&run);
}
