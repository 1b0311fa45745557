//! Chat pages.
