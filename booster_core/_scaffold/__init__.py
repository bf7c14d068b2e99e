"""New plugins: the examples, and the package that is made of one."""
