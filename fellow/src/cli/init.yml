# Fellow's settings for this project. `fellow schema` describes every key.

$CLIENT

# Adds the project's AGENTS.md, if it has one, to the instructions.
agents_md: true

# The model can call only these. Add your own with `fellow init-command NAME`.
commands:$COMMANDS

workspace:
  # Programs can write to this project, its repository, the temporary folder, and these.
  writable:$WRITABLE
  # They get few environment variables, and these.
  pass_env: [$VARIABLES]
  # Command lines that start with these words run without asking, as in: [git status, $TESTS]
  allow: []
