extends: lmbff
prompt:
  template: "{text:chop}? {mask}, {text2:lower}"
  words: {entailment: Yes, not_entailment: No}
