//! What a resumed run keeps.
