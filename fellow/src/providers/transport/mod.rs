//! Sends one request and reads its reply, in any protocol.

mod credentials;
mod decoder;
mod endpoint;
mod exchange;
mod hints;
mod http;
mod reading;
mod report;
mod surrogates;
mod throttle;
mod watchdog;
mod wordings;

pub(crate) use credentials::Key;
pub(super) use credentials::KeyStyle;
pub(super) use decoder::{Decoder, Fault, Listener, Text, check_error, parse, text};
pub(super) use endpoint::Endpoint;
pub(super) use exchange::{Transport, TransportSetup};
pub(crate) use http::Http;
pub(super) use reading::read_body;
pub(super) use report::{Extras, Failure};
pub(crate) use watchdog::Limits;
pub(super) use watchdog::Progress;
