//! Limits where a program can write and whom it can signal, on Linux.

use std::{io, path::PathBuf};

use ::landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use tokio::process::Command;

pub(super) fn is_available() -> bool {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict
        .handle_access(AccessFs::from_write(ABI::V1))
        .and_then(Ruleset::create)
        .is_ok()
}

/// Makes the program, and all that it starts, unable to write outside these paths. From Linux
/// 6.12 on, they can also signal only one another.
pub(super) fn confine(command: &mut Command, writable: &[PathBuf]) -> io::Result<()> {
    let mut rules = Some(rules(writable).map_err(io::Error::other)?);
    let restrict = move || match rules.take().map(RulesetCreated::restrict_self) {
        Some(Ok(_)) => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    #[allow(unsafe_code)]
    // SAFETY: between fork and exec, nothing may allocate or lock. The rules are built by now, so
    // the closure makes only the system calls prctl, landlock_restrict_self and close.
    unsafe {
        command.pre_exec(restrict);
    }
    Ok(())
}

fn rules(writable: &[PathBuf]) -> Result<RulesetCreated, RulesetError> {
    // Version 3 completes the rights over files' contents. Later ones are for devices and sockets.
    let writes = AccessFs::from_write(ABI::V3);
    // With a device node of its own, root could write to a disk.
    let granted = writes & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    Ruleset::default()
        .handle_access(writes)?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules(writable, granted))
}
