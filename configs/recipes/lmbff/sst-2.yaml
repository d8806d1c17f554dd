extends: lmbff
prompt:
  template: "{text} It was {mask}."
  words: {0: terrible, 1: great}
