extends: lmbff
prompt:
  template: "{text} It was {mask}."
  words: {0: terrible, 1: bad, 2: okay, 3: good, 4: great}
  first_limit: 110
  other_limit: 20
demonstrations:
  max_length: 256
