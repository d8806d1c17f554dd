extends: lmbff
prompt:
  template: "{text} This is {mask}."
  words: {0: subjective, 1: objective}
  first_limit: 110
  other_limit: 50
demonstrations:
  max_length: 256
