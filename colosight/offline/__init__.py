"""`colosight analyze`: the service's own steps on files, with a temporary database."""
