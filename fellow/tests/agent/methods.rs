//! Commands that are methods.
