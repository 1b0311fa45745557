# yaml-language-server: $schema=../../fellow/config.schema.json
ai_client:
  client: openai
  config:
    model: gpt-6-luna
planning:
  active: no
# The folder also has count_lines. The model cannot call it until it is listed here.
commands:
  - count_word
steps_limit: 10
settings:
  ignore_case: yes
