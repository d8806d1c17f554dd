extends: lmbff
columns: {label: -1}
prompt:
  template: "{text:chop}? {mask}, {text2:lower}"
  words: {contradiction: No, entailment: Yes, neutral: Maybe}
  max_length: 256
demonstrations:
  max_length: 256
  sets: 4
