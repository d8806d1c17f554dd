extends: lmbff
prompt:
  template: "{text} It was {mask}."
  words: {0: terrible, 1: great}
  first_limit: 110
  other_limit: 50
demonstrations:
  max_length: 256
