//! Says what works where TLS refuses a certificate that psql would take.

use crate::error::Error;

/// Words of rustls, which come through sqlx and the tunnel only as text, and what to do about them.
const ADVICE: [(&str, &str); 4] = [
    (
        "UnsupportedCertVersion",
        "a certificate is in the old form X.509 v1, which Fellow's TLS cannot read; issue it again \
         with a `subjectAltName`, or connect through a local proxy such as Cloud SQL's",
    ),
    (
        "not valid for name",
        "the host must be in the certificate's `subjectAltName`, since its common name is not read; \
         `sslmode=verify-ca` with `sslrootcert` checks the authority alone",
    ),
    (
        "UnknownIssuer",
        "name the file of the server's authority in `sslrootcert`",
    ),
    (
        "CaUsedAsEndEntity",
        "the server's certificate is its own authority, so name a copy of it in `sslrootcert`",
    ),
];

pub(super) fn advised(mut error: Error, requires_channel_binding: bool) -> Error {
    let advice = ADVICE
        .iter()
        .find(|(sign, _)| error.message().contains(sign));
    let Some((_, advice)) = advice else {
        return error;
    };
    if requires_channel_binding {
        error =
            error.explained("Fellow meets `channel_binding=require` with `sslmode=verify-full`");
    }
    error.explained(advice)
}
