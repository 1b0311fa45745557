//! The plan that an agent keeps.
