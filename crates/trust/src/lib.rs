//! The host's certificate checks, for every TLS client in Lockwork. It knows no protocol above TLS.
//!
//! They are loaded late: reading the system's roots takes milliseconds that a start-up, or a run
//! against a plain HTTP server, should not pay.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;

/// A PEM file of certificate authorities.
#[derive(Clone, Debug)]
pub struct CaFile {
    /// What named the file, in the user's words.
    pub setting: String,
    pub path: PathBuf,
}

/// The platform's authorities, and those in some files.
#[derive(Debug)]
pub struct Trust {
    files: Vec<CaFile>,
    contents: OnceLock<Contents>,
    verifier: OnceLock<Result<Verifier, Error>>,
}

#[derive(Debug, Default)]
struct Contents {
    roots: Vec<CertificateDer<'static>>,
    /// Why a file could not be read. It matters only once a certificate fails.
    trouble: Option<String>,
}

pub fn crypto() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Whether naming another CA file might mend it.
pub fn is_about_certificates(cause: &(dyn std::error::Error + 'static)) -> bool {
    matches!(cause.downcast_ref(), Some(Error::InvalidCertificate(_) | Error::General(_)))
}

impl Trust {
    pub fn new(files: impl IntoIterator<Item = CaFile>) -> Self {
        let files = files.into_iter().collect();
        Self { files, contents: OnceLock::new(), verifier: OnceLock::new() }
    }

    pub fn load_in_background(self: &Arc<Self>) {
        if self.verifier.get().is_none() {
            let trust = self.clone();
            // Any failure here is met again, and reported, by the first handshake.
            let _ = std::thread::Builder::new().spawn(move || drop(trust.verifier()));
        }
    }

    /// `protocols` are offered by ALPN.
    pub fn client_config(self: Arc<Self>, protocols: &[&str]) -> Result<ClientConfig, Error> {
        let mut config = ClientConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()?
            // Every check is still made, by the platform's verifier.
            .dangerous()
            .with_custom_certificate_verifier(self)
            .with_no_client_auth();
        config.alpn_protocols = protocols.iter().map(|&protocol| protocol.into()).collect();
        Ok(config)
    }

    /// The certificates in the files, each once. A key that lies beside them is left out.
    pub fn roots_in_files(&self) -> &[CertificateDer<'static>] {
        &self.contents().roots
    }

    fn contents(&self) -> &Contents {
        self.contents.get_or_init(|| Contents::of(&self.files))
    }

    fn verifier(&self) -> Result<&Verifier, Error> {
        let load = || Verifier::new_with_extra_roots(self.roots_in_files().to_vec(), crypto());
        self.verifier.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    fn explained(&self, error: Error) -> Error {
        match &self.contents().trouble {
            Some(trouble) => Error::General(format!("{error}; {trouble}")),
            None => error,
        }
    }
}

impl Contents {
    fn of(files: &[CaFile]) -> Self {
        let (mut contents, mut paths, mut seen) = (Self::default(), HashSet::new(), HashSet::new());
        // Bundles often hold an odd old certificate, which must not spoil the others.
        let is_usable =
            |root: &CertificateDer| rustls::RootCertStore::empty().add(root.clone()).is_ok();
        for CaFile { setting, path } in files.iter().filter(|file| paths.insert(&file.path)) {
            match CertificateDer::pem_file_iter(path) {
                Ok(roots) => contents.roots.extend(
                    roots
                        .map_while(Result::ok)
                        .filter(|it| is_usable(it) && seen.insert(it.clone())),
                ),
                Err(error) => {
                    let path = path.display();
                    contents.trouble = Some(format!("could not read {setting} ({path}): {error}"));
                }
            }
        }
        contents
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verifier()
            .and_then(|it| it.verify_server_cert(certificate, intermediates, name, ocsp, now))
            .map_err(|error| self.explained(error))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier()?.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier()?.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crypto().signature_verification_algorithms.supported_schemes()
    }
}
