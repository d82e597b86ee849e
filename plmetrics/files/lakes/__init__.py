"""Delta and Iceberg tables, whose log says which rows of their files count."""
