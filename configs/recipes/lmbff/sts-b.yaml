extends: lmbff
metric: pearson
columns: {label: score}
prompt:
  template: "{text} {mask}, {text2:lower}"
  words: {low: No, high: Yes}
  bounds: [0, 5]
