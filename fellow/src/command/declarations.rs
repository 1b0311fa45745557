//! Commands as TypeScript declarations, for a model that writes scripts.

use std::fmt::Write;

use super::{
    definition::{Command, Purpose},
    registry::Registry,
};
use crate::{
    client::CommandSpec,
    output::Shape,
    schema::typescript::{Comments, comment, property_name, type_of},
    text::excerpt,
};

const MAX_BRIEF_DESCRIPTION: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// For a command whose description and schema the request has anyway.
    Brief,
    Whole,
}

/// The command that runs scripts, as it is offered beside the others of this registry.
pub(super) fn with_those_of(registry: &Registry, runner: &CommandSpec) -> CommandSpec {
    let listed = registry.listed().filter(|command| command.is_for_scripts());
    let mut description = format!(
        "{}\n\n{}",
        runner.description(),
        declarations(listed.map(|command| (command, Detail::Brief)))
    );
    if registry.has(Purpose::Finder) {
        description += "\nA script can also call the commands that find_commands finds. Search \
                        first, with a call of its own.";
    }
    CommandSpec::new(runner.name(), description, runner.parameters().clone())
}

pub(crate) fn declarations<'a>(commands: impl Iterator<Item = (&'a Command, Detail)>) -> String {
    let mut text = "declare const commands: {\n".to_owned();
    for (command, detail) in commands {
        declare(command, detail, &mut text);
    }
    text + "};"
}

fn declare(command: &Command, detail: Detail, text: &mut String) {
    let mut description = command.description().trim().into();
    let mut comments = Comments::Shown;
    if detail == Detail::Brief {
        let first_line = command.description().trim().lines().next();
        description = excerpt(first_line.unwrap_or_default(), MAX_BRIEF_DESCRIPTION);
        comments = Comments::LeftOut;
    }
    if !description.is_empty() {
        let _ = writeln!(text, "  {}", comment(&description));
    }
    let result = match (command.output_schema(), &command.0.shape) {
        (Some(schema), _) => type_of(schema, Comments::Shown),
        (None, Shape::Text) => "string".to_owned(),
        (None, Shape::Number) => "number".to_owned(),
        (None, Shape::Boolean) => "boolean".to_owned(),
        (None, _) => "any".to_owned(),
    };
    let name = property_name(command.name());
    let arguments = type_of(command.spec().parameters(), comments);
    let _ = writeln!(text, "  {name}(args: {arguments}): Promise<{result}>;");
}
