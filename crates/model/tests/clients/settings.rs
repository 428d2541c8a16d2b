use lockwork_core::Code;
use lockwork_model::{Providers, Settings};
use lockwork_testkit::{Script, ScriptedModel, Wire};

use crate::rig::Rig;

fn providers(env: &[(&str, &str)]) -> Providers {
    Providers::new(env.iter().copied(), Settings::default())
}

#[test]
fn the_default_model_follows_the_keys() {
    let chosen = |env| providers(env).default_model().unwrap().to_string();
    let both = [("ANTHROPIC_API_KEY", "a"), ("OPENAI_API_KEY", "o")];
    assert_eq!(chosen(&both), Wire::Messages.model());
    assert_eq!(
        chosen(&[("ANTHROPIC_API_KEY", " "), ("OPENAI_API_KEY", "o")]),
        Wire::Responses.model()
    );
    assert_eq!(chosen(&[("ANTHROPIC_API_KEY", "a"), ("LOCKWORK_MODEL", "openai/x")]), "openai/x");
}

#[test]
fn a_wrong_setting_is_named_and_its_value_is_not_shown() {
    let local = ("LOCKWORK_MODEL", "openai-compatible/x");
    let base = ("OPENAI_BASE_URL", "http://127.0.0.1:1");
    for (env, named) in [
        (&[][..], "ANTHROPIC_API_KEY or OPENAI_API_KEY"),
        (&[("LOCKWORK_MODEL", "sonnet")], "LOCKWORK_MODEL"),
        (&[("LOCKWORK_MODEL", "gemini/x")], "openai-compatible/"),
        (&[("LOCKWORK_MODEL", "anthropic/x")], "ANTHROPIC_API_KEY"),
        (&[local], "OPENAI_BASE_URL"),
        (&[local, ("OPENAI_BASE_URL", "me:hunter2@localhost:8080")], "OPENAI_BASE_URL"),
        (&[local, base, ("OPENAI_API_KEY", "hunter2\nmore")], "OPENAI_API_KEY"),
        (&[local, base, ("http_proxy", "socks5://me:hunter2@127.0.0.1:1")], "http_proxy"),
    ] {
        let providers = providers(env);
        let connected = providers.default_model().and_then(|name| providers.connect(&name));
        let error = connected.err().unwrap();
        assert_eq!(error.code, Code::ModelNotConfigured);
        let words = format!("{} {}", error.message, error.hint);
        assert!(words.contains(named) && !words.contains("hunter2"), "{words}");
    }
}

#[test]
fn secrets_are_keys_and_url_passwords() {
    let providers = providers(&[
        ("ANTHROPIC_API_KEY", " first-key\n"),
        ("OPENAI_BASE_URL", "https://me:gateway@127.0.0.1:1/v1"),
        ("ANTHROPIC_BASE_URL", "https://127.0.0.1:1"),
        ("https_proxy", "me:p%40ss@127.0.0.1:2"),
    ]);
    assert_eq!(providers.secrets(), ["first-key", "gateway", "p%40ss", "p@ss"]);
}

#[tokio::test]
async fn pasted_keys_and_urls_work() {
    for path in ["", "/", "/v1", "/v1/ "] {
        let server = ScriptedModel::start(Script::new().says("Done."));
        let url = format!(" http://{}{path}", server.address());
        let env = [("ANTHROPIC_BASE_URL", url.as_str()), ("ANTHROPIC_API_KEY", " pasted\r\n")];
        let rig = Rig::with_env(Wire::Messages, server, &env);
        rig.reply().await;
        assert_eq!(rig.server.wait_for_request(1).header("x-api-key"), Some("pasted"));
    }
}

#[tokio::test]
async fn a_local_server_needs_no_key() {
    let server = ScriptedModel::start(Script::new().says("Done."));
    let url = format!("http://{}/v1/", server.address());
    let rig =
        Rig::with_env(Wire::Chat, server, &[("OPENAI_BASE_URL", &url), ("OPENAI_API_KEY", "")]);
    rig.reply().await;
    assert_eq!(rig.server.wait_for_request(1).header("authorization"), None);
}

#[test]
fn a_program_gets_the_default_of_a_maker_that_it_can_speak_to() {
    let default = |keys: &[&str]| {
        let providers = Providers::new(keys.iter().map(|key| (key, "key")), Settings::default());
        providers.default_model_speaking(&[lockwork_model::Wire::Responses]).unwrap().provider
    };
    assert_eq!(default(&["ANTHROPIC_API_KEY", "OPENAI_API_KEY"]), "openai");
    assert_eq!(default(&["ANTHROPIC_API_KEY"]), "anthropic");
}
