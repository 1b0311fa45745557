//! Reads a file as text.
