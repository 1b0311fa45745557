//! Commands for working on a folder.
