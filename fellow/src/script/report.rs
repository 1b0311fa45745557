//! The result of a script, as its model reads it. The call path adds the effects of one that failed.

use std::fmt::Write;

use super::engine::{Ending, Fault};
use crate::{CommandOutput, Registry, text::excerpt};

const MAX_QUOTED_LINE: usize = 200;
const MAX_MESSAGE: usize = 8 << 10;
const SILENT: &str = "The script has ended, and has returned and logged nothing. To read a value, \
                      end the code with `return value`.";

pub(super) fn report(
    ending: Ending,
    logged: String,
    earlier_results: usize,
    code: &str,
    commands: &Registry,
) -> CommandOutput {
    let output = match ending {
        Ending::Returned(value) if value.is_empty() && logged.is_empty() => {
            CommandOutput::success(SILENT)
        }
        Ending::Returned(value) if value.is_empty() => {
            CommandOutput::success(logged.trim_end_matches('\n'))
        }
        Ending::Returned(value) => CommandOutput::success(logged + &value),
        Ending::Threw(fault) | Ending::Aborted(fault) => {
            let mut text = describe(&fault, code, commands);
            if !logged.is_empty() {
                let _ = write!(text, "\nIt had logged:\n{}", logged.trim_end());
            }
            CommandOutput::error(text)
        }
    };
    if earlier_results == 0 {
        return output;
    }
    output.map_text(|text| {
        format!(
            "{text}\n({earlier_results} of its calls had taken effect before. They got their earlier \
             results, and did not run again.)"
        )
    })
}

fn describe(fault: &Fault, code: &str, commands: &Registry) -> String {
    let message = excerpt(&fault.message, MAX_MESSAGE);
    // An error at the end of the code is found on the line after it.
    let line = fault
        .line
        .map(|line| line.clamp(1, code.lines().count().max(1)));
    let mut text = match line {
        Some(line) => {
            let source = code.lines().nth(line - 1).unwrap_or_default().trim();
            let source = excerpt(source, MAX_QUOTED_LINE);
            format!("the script failed at line {line}: {message}\nLine {line} is: {source}")
        }
        None => format!("the script failed: {message}"),
    };
    if let Some(advice) = advice(&fault.message, commands) {
        let _ = write!(text, "\n{advice}");
    }
    text
}

fn advice(message: &str, commands: &Registry) -> Option<String> {
    if message.starts_with("SyntaxError") {
        return Some("Write plain JavaScript, with no types and no `import`.".to_owned());
    }
    let undefined = message.strip_prefix("ReferenceError: ")?;
    let name = undefined.strip_suffix(" is not defined")?;
    if name == "require" {
        return Some(
            "Remove that line: `commands` is a global, and there are no modules.".to_owned(),
        );
    }
    if commands.get(name).is_some_and(|it| it.is_for_scripts()) {
        return Some(format!("Call it as `await commands.{name}({{..}})`."));
    }
    Some(
        "A script has only JavaScript's own objects, `commands` and `console`. It has no variables \
         from an earlier script or call."
            .to_owned(),
    )
}
