extends: lmbff
metric: f1
columns: {text: ["#1 String", "#2 String"], label: Quality}
prompt:
  template: "{text} {mask}, {text2:lower}"
  words: {0: No, 1: Yes}
