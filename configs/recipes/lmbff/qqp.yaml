extends: lmbff
metric: f1
columns: {label: is_duplicate}
prompt:
  template: "{text} {mask}, {text2:lower}"
  words: {0: No, 1: Yes}
demonstrations:
  sets: 4
