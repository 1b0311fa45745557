//! Which certificates a server may show.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio_rustls::rustls::{
    self, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{
        WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use crate::error::Error;

/// Whether the certificate has to name the host, as with `sslmode=verify-full`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::store::postgres::connect) enum HostCheck {
    Verify,
    Skip,
}

pub(in crate::store::postgres::connect) struct Trust {
    pub(in crate::store::postgres::connect) roots: PathBuf,
    pub(in crate::store::postgres::connect) host_check: HostCheck,
    /// The files of the client's own certificate and key.
    pub(in crate::store::postgres::connect) client: Option<(PathBuf, PathBuf)>,
}

impl Trust {
    pub(super) fn client_config(&self) -> Result<ClientConfig, Error> {
        let mut roots = RootCertStore::empty();
        let listed = certificates("sslrootcert", &self.roots)?;
        for certificate in &listed {
            let added = roots.add(certificate.clone());
            added.map_err(|error| unusable("sslrootcert", &self.roots, error))?;
        }
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier {
            roots,
            listed,
            host_check: self.host_check,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::setup("cannot set up TLS").with_source(error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));

        let Some((chain, key_file)) = &self.client else {
            return Ok(builder.with_no_client_auth());
        };
        let chain = certificates("sslcert", chain)?;
        // The option's value is not shown, in case it is the key itself.
        let bad_key = |problem: &dyn Display| {
            Error::setup(format!(
                "cannot use the file that `sslkey` names: {problem}"
            ))
        };
        let key = PrivateKeyDer::from_pem_file(key_file).map_err(|error| bad_key(&error))?;
        builder
            .with_client_auth_cert(chain, key)
            .map_err(|error| bad_key(&error))
    }
}

fn certificates(option: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    let certificates: Vec<_> = read.map_err(|error| unusable(option, file, error))?;
    if certificates.is_empty() {
        return Err(unusable(option, file, "it holds no certificate in PEM"));
    }
    Ok(certificates)
}

fn unusable(option: &str, file: &Path, problem: impl Display) -> Error {
    let file = file.display();
    Error::setup(format!("cannot use {file} as `{option}`: {problem}"))
}

/// rustls's own checks, relaxed where libpq's are.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    /// The same certificates, as the file has them.
    listed: Vec<CertificateDer<'static>>,
    host_check: HostCheck,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let is_listed = self.listed.contains(certificate);
        let certificate = ParsedCertificate::try_from(certificate)?;
        let signed = verify_server_cert_signed_by_trust_anchor(
            &certificate,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        );
        match signed {
            // PostgreSQL's manual makes a certificate that is its own authority. rustls objects to
            // that only after it has checked the dates, and names the reason only in text.
            Err(error) if is_listed && error.to_string().contains("CaUsedAsEndEntity") => {}
            signed => signed?,
        }
        if self.host_check == HostCheck::Verify {
            verify_server_name(&certificate, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
