extends: lmbff
prompt:
  template: "{mask}: {text}"
  words: {0: Description, 1: Entity, 2: Expression, 3: Human, 4: Location, 5: Number}
  first_limit: 110
demonstrations:
  max_length: 256
search:
  vocabulary: 1000
  neighbours: 20
