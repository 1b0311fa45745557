client:
  # Answering an elicitation
  - elicitation-sep1034-client-defaults
server:
  # Resources
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - resources-subscribe
  - resources-unsubscribe
  # Prompts and completion
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  - completion-complete
  # Logging, sampling and audio
  - logging-set-level
  - tools-call-with-logging
  - tools-call-sampling
  - tools-call-audio
  # Forms with fields
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
