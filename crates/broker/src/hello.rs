//! The start of a TLS connection, which names the site that it is for.

use std::io;
use std::net::Ipv4Addr;

use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::denial::Reason;
use crate::target::{Host, Names, Target};

/// The first byte of every TLS connection.
pub const HANDSHAKE_RECORD: u8 = 22;
/// A record with the fatal alert `access_denied`.
pub const ACCESS_DENIED: [u8; 7] = [21, 3, 3, 0, 2, 2, 49];
const MAX_BYTES: u64 = 64 << 10;

pub struct Hello {
    /// All that was read, to be passed on.
    pub bytes: Vec<u8>,
    name: Option<Host>,
}

impl Hello {
    pub async fn read(client: impl AsyncRead + Unpin) -> io::Result<Self> {
        let (mut client, mut acceptor) = (client.take(MAX_BYTES), Acceptor::default());
        let (mut bytes, mut parsed) = (Vec::with_capacity(4096), 0);
        loop {
            if parsed == bytes.len() && client.read_buf(&mut bytes).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            parsed += acceptor.read_tls(&mut &bytes[parsed..])?;
            if let Some(hello) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
                let name = (hello.client_hello().server_name())
                    .map(|name| Host::parse(name).ok_or(io::ErrorKind::InvalidData))
                    .transpose()?;
                return Ok(Self { bytes, name });
            }
        }
    }

    /// The host that the client asks for. One address may serve many sites, and the name in the
    /// hello chooses among them.
    pub fn check(&self, target: &Target, names: Names) -> Result<Host, (Target, Reason)> {
        // A client that was given an address sends no name.
        let host = match (&self.name, names, &target.host) {
            (Some(name), ..) => name.clone(),
            (None, Names::AnyLocalhost, _) => Host::Address(Ipv4Addr::LOCALHOST.into()),
            (None, Names::Exact, Host::Address(address)) => Host::Address(*address),
            (None, Names::Exact, Host::Name(_)) => return Err((target.clone(), Reason::NoTlsName)),
        };
        let named = Target { host, port: target.port };
        match names.agree(&named, target) {
            true => Ok(named.host),
            false => Err((named, Reason::OtherTlsName(target.clone()))),
        }
    }
}
