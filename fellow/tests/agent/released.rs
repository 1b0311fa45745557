//! What the first release stored and promised.
