"""One short module per file format. Each gives the types in `records`."""
