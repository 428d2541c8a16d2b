//! How commands in a sandbox find the broker, and come to trust it.

use crate::upstream::Env;

/// The broker's port on a sandbox's loopback: below the ephemeral range, and no tool's default.
pub const PORT: u16 = 31280;

/// Where a sandbox finds the authorities to trust. It is outside the home, which is cached.
pub const CA_BUNDLE: &str = "/tmp/.lockwork/ca.pem";

/// Each names a CA file, on the host and inside. Go, Ruby, uv and OpenSSL read the first.
pub const CA_VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];

/// Servers that the agent starts are inside, and are reached directly.
const OWN_LOOPBACK: &str = "localhost,127.0.0.1,::1,0.0.0.0";

pub fn for_trust() -> impl Iterator<Item = (String, String)> {
    CA_VARIABLES.into_iter().map(|name| (name.to_owned(), CA_BUNDLE.to_owned()))
}

pub fn for_proxy() -> Env {
    let url = format!("http://127.0.0.1:{PORT}");
    let java = ["http", "https"]
        .map(|scheme| format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PORT}"))
        .join(" ");
    [
        ("HTTP_PROXY", &*url),
        ("http_proxy", &url),
        ("HTTPS_PROXY", &url),
        ("https_proxy", &url),
        ("ALL_PROXY", &url),
        ("all_proxy", &url),
        ("NO_PROXY", OWN_LOOPBACK),
        ("no_proxy", OWN_LOOPBACK),
        // These outrank a proxy in the project's own configuration, which is out of reach.
        ("CARGO_HTTP_PROXY", &url),
        ("npm_config_proxy", &url),
        ("npm_config_https_proxy", &url),
        // These programs ignore the usual variables.
        ("NODE_USE_ENV_PROXY", "1"),
        ("YARN_HTTP_PROXY", &url),
        ("YARN_HTTPS_PROXY", &url),
        ("JAVA_TOOL_OPTIONS", &java),
        // Requests that nobody asked for would be denied, and the user told of them.
        ("npm_config_audit", "false"),
        ("npm_config_update_notifier", "false"),
        ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
        ("YARN_ENABLE_TELEMETRY", "0"),
    ]
    .into_iter()
    .map(|(name, value)| (name.to_owned(), value.to_owned()))
    .collect()
}
