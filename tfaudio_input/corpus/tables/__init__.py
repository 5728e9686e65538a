"""TomlTables as people save them: rows out of CSV or JSON, and the meaning of their columns."""
