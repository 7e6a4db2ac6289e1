"""The runner as the operator's Jobs run it: it opens the bundle, measures a block, or seals the bundle."""
