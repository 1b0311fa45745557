//! The OpenAI wire protocols behind `fellow`.
