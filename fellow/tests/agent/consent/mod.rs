//! Approvals, and calls whose outcome is unknown.
