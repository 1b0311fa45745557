//! Calls within calls.
