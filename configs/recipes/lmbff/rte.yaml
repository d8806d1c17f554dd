extends: lmbff
prompt:
  template: "{text:chop}? {mask}, {text2:lower}"
  words: {entailment: Yes, not_entailment: No}
  max_length: 256
  first_limit: 240
demonstrations:
  max_length: 256
