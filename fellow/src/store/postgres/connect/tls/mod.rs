//! TLS that trusts one file of certificates and nothing else, as libpq does with `sslrootcert`.
//!
//! sqlx always trusts the system's authorities too, and takes neither a TLS configuration nor a
//! socket from its caller. So it connects to a tunnel in this process, which does the TLS.

mod trust;
mod tunnel;

pub(super) use trust::{HostCheck, Trust};
pub(super) use tunnel::Tunnel;
