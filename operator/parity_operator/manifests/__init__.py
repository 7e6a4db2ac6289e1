"""Pure builders of the operator's children, as plain dicts: the client's models are slow and reject new fields."""
