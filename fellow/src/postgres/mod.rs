//! Conversations in PostgreSQL.
