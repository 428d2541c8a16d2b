//! The certificate authority of one run. Its key is never anywhere but in this process's memory.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;
use tokio_rustls::TlsAcceptor;

use crate::target::Host;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    acceptors: Mutex<HashMap<Host, TlsAcceptor>>,
}

impl Authority {
    pub fn new() -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Lockwork run CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        Ok(Self { issuer, acceptors: Mutex::default() })
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        self.issuer.der()
    }

    /// Answers a TLS handshake as `host`.
    pub fn acceptor(&self, host: &Host) -> io::Result<TlsAcceptor> {
        let mut acceptors = self.acceptors.lock().unwrap_or_else(PoisonError::into_inner);
        if !acceptors.contains_key(host) {
            let config = self.config(host).map_err(io::Error::other)?;
            acceptors.insert(host.clone(), Arc::new(config).into());
        }
        Ok(acceptors[host].clone())
    }

    fn config(
        &self,
        host: &Host,
    ) -> Result<ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
        // Behind any proxy, npm checks an address as if it were `localhost`.
        let alias = matches!(host, Host::Address(_)).then(|| "localhost".to_owned());
        let mut params = CertificateParams::new(Vec::from_iter(
            alias.into_iter().chain([host.in_certificate()]),
        ))?;
        params.distinguished_name.push(DnType::CommonName, "Lockwork egress broker");
        // Strict verifiers, such as Python's from 3.13, want each of these said.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?;
        let mut config = ServerConfig::builder_with_provider(lockwork_trust::crypto())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(config)
    }
}
