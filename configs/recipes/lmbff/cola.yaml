extends: lmbff
metric: matthews
columns: {text: 3, label: 1, header: false}
prompt:
  template: "{text} This is {mask}."
  words: {0: incorrect, 1: correct}
