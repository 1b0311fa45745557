//! The `fellow` command line.
