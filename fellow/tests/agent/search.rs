//! Searching a registry.
